# shellcheck shell=bash
# A fresh Debian root, for scripts/test-install and scripts/test-clone. Source it after
# scripts/common.sh. It sets $work, a folder that goes when the script ends, and $root within that.
# shellcheck disable=SC2154 # $checkout is common.sh's.

((EUID == 0)) || fail "a fresh root needs root"
install_packages mmdebstrap
work=$(mktemp -d) || exit
trap 'rm -rf --one-file-system "$work"' EXIT
root=$work/root
umask 022
# shellcheck source=/dev/null
release=$(source /etc/os-release && echo "$VERSION_CODENAME")
debian_sources >"$work/host.list"
[[ -s $work/host.list ]] || fail "apt knows no source of Debian's packages; run apt-get update"

# bootstrap RELEASE FOLDER SOURCES [OPTION...]
bootstrap() {
  quietly mmdebstrap --mode=root --aptopt='APT::Sandbox::User "root"' --dpkgopt=force-unsafe-io \
    "${@:4}" "${@:1:3}"
}

# make_root [OPTION...]: the least that has apt, and the user "tester".
make_root() {
  say "building a Debian root"
  # shellcheck disable=SC2016 # $1 is the hook's.
  bootstrap "$release" "$root" "$work/host.list" --variant=apt --include=mount "$@" \
    --customize-hook='chroot "$1" useradd --create-home tester' || fail "could not build the root"
  cp "$checkout/tests/install/build.sh" "$root/"
}

# inside COMMAND...: by pivot_root, since a process in a chroot may make no user namespace. If
# $shared_ccache names a folder, that is root's ccache there.
inside() {
  # shellcheck disable=SC2016 # The inner shell expands them.
  env -i PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=/root \
    unshare --mount --pid --ipc --uts --fork --kill-child sh -ec '
      mount --bind "$0" "$0"
      cd "$0"
      mount --rbind /dev dev
      mount --rbind /sys sys
      mount -t proc proc proc
      [ -z "$1" ] || mount --mkdir --bind "$1" root/.cache/ccache
      shift
      pivot_root . mnt
      umount --lazy /mnt
      "$@"' "$root" "${shared_ccache-}" "$@"
}

# try WHAT PICKET: has root and a user build in a sandbox, with no network.
try() {
  local user
  for user in root tester; do
    quietly inside unshare --net runuser -u "$user" -- bash /build.sh "$2" ||
      fail "$1 fails for $user"
  done
  say "$1 works"
}
