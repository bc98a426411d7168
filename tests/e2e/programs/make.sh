#!/bin/sh
set -eu

make -j2 test | sort
make -q out/sum && echo 'up to date'

# A file's time moves only at a clock tick, so age the objects instead of racing them.
touch -d '2021-01-01 UTC' out/*
sed -i 's/SCALE 1/SCALE 3/' src/parts.h
make -s -j2 test

for linking in -static -no-pie -static-pie; do
  gcc "$linking" -o out/other src/*.c
  out/other
done
gcc -shared -fPIC -o out/libparts.so src/[fost]*.c
gcc -o out/other src/main.c -Lout -lparts -Wl,-rpath,"\$ORIGIN"
out/other

echo 'not C' >>src/two.c
make -s -j2 test 2>/dev/null || echo "failed $?"
