# shellcheck shell=bash
# Process 1 of the namespaces that `with-engine` makes: furnishes them, starts the engine and runs
# the command. Its arguments: CACHE BUILD ENGINE [COMMAND...]
set -eu
here=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
# shellcheck source=tests/engines/cgroups.sh
source "$here/cgroups.sh"

if (($$ != 1)); then
  echo "use with-engine" >&2
  exit 125
fi

# Only this process moves, so that the cgroups are empty once the PID namespace has gone.
if [[ -n ${PICKET_ENGINE_CGROUP-} ]]; then
  mapfile -t groups < <(name_cgroups "$PICKET_ENGINE_CGROUP")
  if ! enter_cgroups "${groups[@]}"; then
    echo "picket: skipped: root may not make cgroups here" >&2
    exit 77
  fi
  PICKET_ENGINE_CGROUP='' exec unshare --cgroup bash "${BASH_SOURCE[0]}" "$@"
fi

cache=$1 build=$2 engine=$3
shift 3
state=/run/engine

# overlay FOLDER [LAYER]: the host's folder under the layer, with writes kept in memory.
overlay() {
  mkdir -p "$state/upper$1" "$state/work$1"
  mount -t overlay -o "lowerdir=${2:+$2:}$1,upperdir=$state/upper$1,workdir=$state/work$1" \
    overlay "$1"
}

empty() {
  local folder
  for folder; do mount --mkdir -t tmpfs -o mode=755 tmpfs "$folder"; done
}

make_mounts() {
  mount -t proc proc /proc
  umount --lazy /sys
  mount -t sysfs sysfs /sys
  mount_cgroups
  empty /run
  mount -t tmpfs tmpfs /dev/shm
  mkdir -p $state /run/lock /run/tmp
  chmod 1777 /run/tmp
  overlay /usr "$cache/programs/usr"
  overlay /etc
  overlay /var
  empty /etc/{docker,containerd,containers,cni} /var/lib/{docker,containerd,containers,cni}
  mount --make-rshared / # Among ourselves: they were made private first.
}

place_programs() {
  local program
  # Ahead of any that the host has in /usr/local.
  for program in "$cache"/programs/usr/*bin/*; do
    ln -sf "${program#"$cache/programs"}" /usr/local/sbin/
  done
  for program in ip{,6}tables{,-save,-restore}; do
    ln -sf /usr/sbin/xtables-nft-multi "/usr/local/sbin/$program"
  done
  # Copies, which every user can reach and a build does not disturb.
  find "$build/bin" -maxdepth 1 -type f ! -name picket-bench \
    -exec install -t /usr/local/bin {} + 2>/dev/null || true
  if [[ -v PICKET_TEST_NO_FAST_LANE ]]; then
    mv /usr/local/bin/picket-oci{,.real}
    printf '#!/bin/bash\nexec -a picket-oci /usr/local/bin/picket-oci.real --no-fast-lane "$@"\n' |
      install /dev/stdin /usr/local/bin/picket-oci
  fi
  install -t /usr/local/bin "$here"/bin/{load-image,start-daemon}
  ln -s "$cache/debian.tar" $state/debian.tar
}

# Engines take a name server on the loopback for none, and fall back on a public one.
make_network() {
  ip link set lo up
  ip address add 192.0.2.53/32 dev lo
  rm -f /etc/resolv.conf /etc/hosts
  echo "nameserver 192.0.2.53" >/etc/resolv.conf
  echo "127.0.0.1 localhost $HOSTNAME" >/etc/hosts
}

configure_engines() {
  # The first would write to /opt.
  cat >/etc/containerd/config.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.grpc.v1.cri"]
END
  cat >/etc/docker/daemon.json <<END
{
  "containerd": "/run/containerd/containerd.sock",
  "storage-driver": "overlay2",
  "runtimes": {"picket": {"path": "$PICKET_RUNTIME"}}
}
END
  mkdir "$DOCKER_CONFIG"
  echo "{}" >"$DOCKER_CONFIG/config.json"
  cp "$cache/programs/etc/containers/policy.json" /etc/containers/
  # Podman's own limits are more than root may take without CAP_SYS_RESOURCE.
  cat >/etc/containers/containers.conf <<END
[containers]
default_ulimits = ["nofile=1024:4096", "nproc=4096:4096"]
log_driver = "k8s-file"
[network]
network_backend = "netavark"
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
runtime = "runc"
[engine.runtimes]
picket = ["$PICKET_RUNTIME"]
END
  cat >/etc/containers/storage.conf <<END
[storage]
driver = "overlay"
runroot = "/run/containers/storage"
graphroot = "/var/lib/containers/storage"
END
}

load_busybox() {
  local root=$state/busybox
  mkdir -p $root/{bin,etc,root,tmp,home/user}
  cp /bin/busybox $root/bin/
  chroot $root /bin/busybox --install -s /bin
  printf '%s\n' root:x:0:0::/root:/bin/sh user:x:1000:1000::/home/user:/bin/sh \
    nobody:x:65534:65534::/:/bin/false >$root/etc/passwd
  printf '%s\n' root:x:0: staff:x:50:user user:x:1000: nogroup:x:65534: >$root/etc/group
  chmod 1777 $root/tmp
  chown 1000:1000 $root/home/user
  load-image localhost/test:1 $root
}

case ${PICKET_TEST_RUNTIME:=picket} in
  picket) PICKET_RUNTIME=/usr/local/bin/picket-oci ;;
  runc) PICKET_RUNTIME=/usr/sbin/runc ;;
  *)
    echo "picket: PICKET_TEST_RUNTIME is neither picket nor runc" >&2
    exit 125
    ;;
esac
# Nothing may lead a client to the host's own engine.
unset "${!DOCKER_@}" "${!CONTAINER@}" XDG_RUNTIME_DIR DBUS_SESSION_BUS_ADDRESS
export PICKET_ENGINE=$engine PICKET_RUNTIME PICKET_TEST_RUNTIME TMPDIR=/run/tmp \
  DOCKER_CONFIG=$state/client PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:$PATH

umask 022
trap 'thaw_cgroups /sys/fs/cgroup' EXIT
make_mounts
place_programs
make_network
configure_engines
echo "$engine" >$state/name
[[ $engine != @(containerd|docker) ]] || start-daemon containerd
[[ $engine != docker ]] || start-daemon dockerd
[[ $engine == none ]] || load_busybox
(($# > 0)) || set -- bash
"$@"
