#!/bin/sh
# Makes the small project that each of programs/ starts in: C sources, data and a git history.
set -eu

mkdir -p src data/nested
for name in one two three four five six; do
  printf '#include "parts.h"\nint %s(void) { return sizeof "%s" * SCALE; }\n' "$name" "$name" \
    >"src/$name.c"
  printf 'int %s(void);\n' "$name" >>src/parts.h
done
echo '#define SCALE 1' >>src/parts.h
cat >src/main.c <<'END'
#include <stdio.h>
#include "parts.h"
int main(void) { printf("%d\n", one() + two() + three() + four() + five() + six()); }
END
cat >Makefile <<'END'
objects := $(patsubst src/%.c,out/%.o,$(wildcard src/*.c))
test: out/sum ; @out/sum
out/sum: $(objects) ; $(CC) -o $@ $^
out/%.o: src/%.c src/parts.h | out ; $(CC) -O1 -c -o $@ $<
out: ; mkdir $@
END

seq 1 20000 >data/numbers
printf '%s\n' pear apple fig apple plum fig apple >data/fruit
echo 'grüße' >'data/nested/naïve name.txt'
ln -s nested data/shortcut
printf '%s\n' /out/ /program >.gitignore
# In the past, so that whatever a program writes is newer.
find . -exec touch -h -d '2020-01-02 03:04:05 UTC' {} +

export GIT_AUTHOR_DATE='2020-01-02T03:04:05Z' GIT_COMMITTER_DATE='2020-01-02T03:04:05Z'
git init -q -b main
git config user.name Test
git config user.email test@example.com
git add .
git commit -q -m 'Start'
