#!/bin/sh
set -eu
export GIT_AUTHOR_DATE='2021-01-02T03:04:05Z' GIT_COMMITTER_DATE='2021-01-02T03:04:05Z'

git status --short --branch
git switch -q -c topic
echo cherry >>data/fruit
git mv src/six.c src/last.c
chmod +x data/numbers
echo new >untracked
git status --short
git commit -q -a -m 'Add a cherry'
git rm -q -r data/nested
git commit -q -m 'Remove a folder'

git switch -q main
echo melon >>data/fruit
git commit -q -a -m 'Add a melon'

git switch -q topic
git rebase main >/dev/null 2>&1 || git status --short
sed -i '/^[<=>]/d' data/fruit
git add data/fruit
GIT_EDITOR=true git rebase --continue >/dev/null
git stash -q --include-untracked
git stash pop -q

git gc -q
git fsck --no-dangling
git log --format='%H %s' --stat
git clone -q . clone
git -C clone status --short --branch
git status --short
