# shellcheck shell=bash
# Running one command under Picket or under a runtime to compare it with. Needs common.sh.

# An OCI runtime with its flags, such as `runc` or `runsc --network=none`. If empty: `picket run`.
read -ra peer <<<"${PICKET_PEER-}"
read -ra picket_options <<<"${PICKET_OPTIONS-}"
# shellcheck disable=SC2154 # From common.sh.
build_dir=${PICKET_BUILD_DIR:-$checkout/build}

build_if_needed() {
  [[ -n ${PICKET_BUILD_DIR-} ]] && return
  can_write "$build_dir" || fail "cannot write to $build_dir"
  locked "$build_dir" configure_for_tests || exit
  locked "$build_dir" compile_product "$build_dir" || exit
}

# The host's programs, a private root and loopback, and Docker's capabilities: as under `picket run`.
write_bundle() {
  local bundle=$1 shown=$2 name capabilities mounts=
  mkdir -p "$bundle"/rootfs/{etc,root,tmp,var/tmp}
  chmod 1777 "$bundle"/rootfs/{tmp,var/tmp}
  cp -P /bin /sbin /lib /lib64 "$bundle/rootfs"
  cp -a /etc/{passwd,group,ld.so.cache,alternatives,ssl,services,protocols} "$bundle/rootfs/etc"
  for name in /etc/{fonts,chromium*,java*}; do [[ ! -e $name ]] || cp -a "$name" "$bundle/rootfs/etc"; done
  echo '127.0.0.1 localhost peer' >"$bundle/rootfs/etc/hosts"
  for name in /usr:ro "$shown:ro" "$PWD:rw"; do
    mounts+=$(printf ', {"destination": "%s", "source": "%s", "type": "bind", "options": ["rbind", "%s"]}' \
      "${name%:*}" "${name%:*}" "${name##*:}")
  done
  capabilities=$(printf ', "CAP_%s"' CHOWN DAC_OVERRIDE FSETID FOWNER MKNOD NET_RAW SETGID SETUID SETFCAP \
    SETPCAP NET_BIND_SERVICE SYS_CHROOT KILL AUDIT_WRITE)
  capabilities="[${capabilities#,}]"
  cat >"$bundle/config.json" <<END
{"ociVersion": "1.0.2", "root": {"path": "rootfs"}, "hostname": "peer",
 "process": {"args": ["sh", "-c", "bash /command; exit"], "cwd": "$PWD", "user": {"uid": 0, "gid": 0},
   "env": ["PATH=$PATH", "HOME=/root"],
   "capabilities": {"bounding": $capabilities, "effective": $capabilities, "permitted": $capabilities}},
 "mounts": [{"destination": "/proc", "type": "proc", "source": "proc"},
   {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
   {"destination": "/dev/shm", "type": "tmpfs", "source": "shm"},
   {"destination": "/dev/pts", "type": "devpts", "source": "devpts", "options": ["newinstance", "ptmxmode=0666"]}
   $mounts],
 "linux": {"resources": {"memory": {"limit": $((8 << 30))}},
   "namespaces": [{"type": "pid"}, {"type": "network"}, {"type": "ipc"}, {"type": "uts"}, {"type": "mount"}]}}
END
}

# sandboxed FOLDER COMMAND...: runs it in the current folder, and also shows it FOLDER, read-only.
sandboxed() {
  local PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin own status=0
  own=$(mktemp -d)
  if ((${#peer[@]} == 0)); then
    PICKET_STATE_DIR=$own timeout 20m "$build_dir/bin/picket" run --mode ephemeral --ro "$1" \
      "${picket_options[@]}" -- "${@:2}" </dev/null || status=$?
  else
    write_bundle "$own" "$1"
    printf '%q ' "${@:2}" >"$own/rootfs/command"
    timeout 20m "${peer[@]}" --root "$own/state" run --bundle "$own" "${own##*.}" </dev/null || status=$?
    "${peer[@]}" --root "$own/state" delete --force "${own##*.}" 2>/dev/null
  fi
  rm -rf --one-file-system "$own"
  return "$status"
}
