# shellcheck shell=bash
package() {
  mkdir -p "greeter-$1"/{DEBIAN,usr/bin,etc}
  printf 'Package: greeter\nVersion: %s\nArchitecture: all\nMaintainer: Tester <tester@example.com>\nDescription: Greets\n' \
    "$1" >"greeter-$1/DEBIAN/control"
  echo /etc/greeter >"greeter-$1/DEBIAN/conffiles"
  echo setting >"greeter-$1/etc/greeter"
  printf '#!/bin/sh\necho configured %s\n' "$1" | install /dev/stdin "greeter-$1/DEBIAN/postinst"
  printf '#!/bin/sh\necho hello %s\n' "$1" | install /dev/stdin "greeter-$1/usr/bin/greet"
  dpkg-deb --build "greeter-$1"
}
package 1
package 2
# dpkg runs a package's scripts in a chroot.
mkdir -p root/{bin,var/lib/dpkg}
cp /bin/busybox root/bin/sh
in_root() { dpkg --root=root --log=log "$@"; }
in_root -i greeter-1.deb >report
shows report '^configured 1'
in_root -i greeter-2.deb
expect 'hello 2' chroot root /usr/bin/greet
expect '' in_root --verify greeter
in_root --purge greeter
test ! -e root/usr/bin/greet && test ! -e root/etc/greeter
