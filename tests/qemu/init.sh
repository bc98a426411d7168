#!/bin/busybox sh
# The first process of scripts/test-qemu's machine. It hands over to the host's systemd, which
# starts picket-test.service and none of the host's own services.
# shellcheck shell=dash
set -e
/bin/busybox --install -s /bin
while read -r module; do insmod "/modules/$module.ko"; done </modules/order

mkdir /host /changes /new
mount -t 9p -o ro,trans=virtio,version=9p2000.L,msize=512000,cache=loose host /host
mount -t tmpfs -o mode=755 tmpfs /changes
mkdir /changes/upper /changes/work
mount -t overlay -o lowerdir=/host,upperdir=/changes/upper,workdir=/changes/work overlay /new

mount -t tmpfs -o mode=755 tmpfs /new/etc/systemd
mount -t tmpfs -o mode=755 tmpfs /new/run
mkdir /new/etc/systemd/system /new/run/tmp
cp /picket-test.service /new/etc/systemd/system/
cp /command /new/run/picket-test-command
# Not on /tmp, where the checkout may be.
mount -t devtmpfs devtmpfs /new/dev
mount -t ext4 /new/dev/vda /new/run/tmp
chmod 1777 /new/run/tmp
# Either would make systemd take this for a container, or for a first boot.
rm -f /new/.dockerenv
echo 0123456789abcdef0123456789abcdef >/new/etc/machine-id
: >/new/etc/fstab
# Nothing but the test's unit is wanted, whatever it depends on.
for unit in sysinit.target basic.target; do
  printf '[Unit]\nDefaultDependencies=no\n' >"/new/etc/systemd/system/$unit"
  for wanted in "/new/lib/systemd/system/$unit.wants"/*; do
    [ ! -L "$wanted" ] || rm "$wanted"
  done
done
exec switch_root /new /lib/systemd/systemd --unit=picket-test.service
