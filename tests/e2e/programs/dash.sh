#!/bin/dash
set -eu

sort data/fruit | uniq -c | sort -rn | awk '{ print $2, $1 }'
yes | head -n 3
tr 0-9 a-j <data/numbers | sed -n '/^bb/p' | tee copy | wc -l
cmp copy copy && rm copy

exec 3>log 4<data/fruit
read -r first <&4
echo "$first" >&3
(read -r second <&4 && echo "$second" >&3)
echo appended >>log
cat log /dev/fd/4

mkfifo pipe
seq 3 >pipe &
paste -s pipe
wait $!

(exit 7) || echo "status $?"
sleep 1000 &
kill -KILL $!
wait $! || echo "killed $?"
trap 'echo trapped' USR1
kill -USR1 $$
./missing 2>/dev/null || echo "missing $?"
./data/fruit 2>/dev/null || echo "not executable $?"

cd data/shortcut
basename "$(pwd -P)"
echo ../*
cat <<END
here $(basename "$(pwd)")
END
