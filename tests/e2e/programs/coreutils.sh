#!/bin/sh
set -eu

list() { find "$@" \( -type d -printf '%p/ %m\n' -o -printf '%p %y %m %n %s %l\n' \) | sort; }

cp -a data copy
diff -r data copy
stat -c '%n %Y' copy/fruit
mv data/nested data/moved
ls -1F data data/moved
readlink -e data/shortcut || echo dangling

ln data/fruit data/linked
echo quince >>data/linked
tail -n 1 data/fruit
sed -i s/apple/apricot/ data/fruit
grep -c apple data/linked
chmod 640 data/numbers
truncate -s 100 data/numbers
install -D -m 750 data/fruit deep/er/still/tool
dd if=/dev/zero of=sparse bs=1 count=1 seek=1M status=none
cp --sparse=always sparse deep/sparse
split -n 3 copy/numbers copy/part-
cat copy/part-* | sha256sum
sort -S 16K -r copy/numbers | md5sum
touch -d '2001-02-03 04:05:06.789 UTC' deep/er
TZ=UTC stat -c %y deep/er
realpath --relative-to=. copy/shortcut/../fruit

temporary=$(mktemp -d)
mv copy "$temporary"
mv "$temporary/copy/nested" back
rm -r "$temporary"

rmdir data 2>&1 || true
mkdir src 2>&1 || true
cat src 2>&1 || true
mv deep deep/er 2>&1 || true
head -c 16 /dev/urandom | wc -c
timeout 0.05 sleep 1000 || echo "timed out $?"
find src -name '*.c' -print0 | xargs -0 -n 2 -P 3 wc -l | grep -v total | awk '{ print $2, $1 }' | sort
list back data deep sparse
