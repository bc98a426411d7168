#!/bin/sh
set -eu

ln data/fruit data/linked
chmod 600 data/numbers
mkdir data/empty
chmod 555 data/nested
pack() { tar --sort=name --owner=0 --group=0 --numeric-owner --clamp-mtime --mtime=@1600000000 "$@"; }

pack -czf archive.tar.gz data src
TZ=UTC tar -tvf archive.tar.gz
mkdir unpacked
tar -xpf archive.tar.gz -C unpacked --no-same-owner
diff -r data unpacked/data
pack -cf - data src | sha256sum
pack -cf - -C unpacked data src | sha256sum

# Over the files that were there before.
chmod 755 data/nested unpacked/data/nested
tar -xf archive.tar.gz --no-same-owner src
stat -c '%n %a %h %Y' src/* unpacked/data/fruit
rm -r unpacked
ls
