# shellcheck shell=bash
# Loads the profile into the kernel, with the AppArmor 4 in the root that $1 names. Picket's programs
# must then have it, and work. scripts/test-install runs this.
# shellcheck source=tests/install/machine.sh
source tests/install/machine.sh

# Prints the labels of the monitor and the sentry.
labels() {
  local monitor
  picket start --name box >/dev/null
  [[ $(picket exec box -- echo works) == works ]]
  monitor=$(picket show --json box | sed -nE 's/.*"monitor": *([0-9]+).*/\1/p')
  cat "/proc/$monitor/attr/current" "/proc/$(pgrep -P "$monitor" picket-sentry)/attr/current"
  picket rm --force box >/dev/null
}

shopt -s inherit_errexit
export PICKET_STATE_DIR=$TMPDIR/state
cd "$(mktemp -d)" || exit
[[ $(labels) == $'unconfined\nunconfined' ]]

mount --mkdir --rbind /sys "$1/sys"
mount --mkdir --rbind /proc "$1/proc"
cp /usr/share/picket/apparmor/picket "$1/etc/apparmor.d/"
chroot "$1" /usr/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2 /usr/sbin/apparmor_parser -r \
  /etc/apparmor.d/picket
[[ $(labels) == $'picket (unconfined)\npicket (unconfined)' ]]
