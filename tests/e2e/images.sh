#!/bin/bash
# Makes one image of three layers in the current folder, as docker.tar and as oci.tar.gz.
# With an argument, that layer goes on top.
set -eu
pack() { tar --numeric-owner --owner="${2:-0}" --group=0 -C "$1" -cf "$1.tar" .; }

rm -rf one two three image
mkdir -p one/{usr/bin,etc/old,gone/deep,becomes-file} two/{etc/old,bin,link} three/data image/blobs/sha256
cp /bin/busybox one/usr/bin
ln -s usr/bin one/bin
for name in sh ls cat stat; do ln one/usr/bin/busybox "one/usr/bin/$name"; done
touch one/etc/{old/lower,kept,removed} one/gone/deep/file one/becomes-file/inside
ln -s etc one/link
pack one
# A whiteout after a file of its own layer, and in a folder that replaces a symlink; and a file by
# way of a lower layer's symlink.
touch two/{etc/old/{upper,.wh..wh..opq},etc/.wh.removed,.wh.gone,becomes-file,bin/added,link/.wh..wh..opq}
tar --numeric-owner --owner=0 --group=0 -C two -cf two.tar etc/old/upper etc/old/.wh..wh..opq \
  etc/.wh.removed .wh.gone becomes-file bin/added link
gzip -f two.tar
install -m 4750 /dev/null three/data/owned
pack three 1234
echo '{"architecture": "amd64", "config": {"Env": ["FROM_IMAGE=yes", "HOME=/of-the-image"]}}' >config.json

blob() {
  local digest
  digest=$(sha256sum <"$1" | cut -c 1-64)
  cp "$1" "image/blobs/sha256/$digest"
  printf '{"digest": "sha256:%s"}' "$digest"
}
layers=(one.tar two.tar.gz three.tar "$@") described='' named=''
for layer in "${layers[@]}"; do
  described+=,$(blob "$layer")
  named+=,\"$layer\"
done
echo "{\"config\": $(blob config.json), \"layers\": [${described#,}]}" >oci.json
echo "{\"manifests\": [$(blob oci.json)]}" >image/index.json
tar -C image -czf oci.tar.gz .
echo "[{\"Config\": \"config.json\", \"Layers\": [${named#,}]}]" >manifest.json
tar -cf docker.tar "${layers[@]}" config.json manifest.json
