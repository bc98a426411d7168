# shellcheck shell=bash
export GIT_{AUTHOR,COMMITTER}_NAME=tester GIT_{AUTHOR,COMMITTER}_EMAIL=tester@example.com
git init -q -b main project
cd project || exit
for n in $(seq 200); do echo "$n" >"file-$n"; done
git add . && git commit -qm first
git worktree add -q ../topic -b topic
echo topic >>../topic/file-1 && git -C ../topic commit -qam topic
echo main >>file-2 && git commit -qam main
git -C ../topic rebase -q main
git merge -q --ff-only topic
echo draft >>file-3 && git stash -q && git stash pop -q
expect ' M file-3' git status --short
git gc -q && git fsck --strict
git clone -q --no-local . ../clone
expect $'topic\nmain\nfirst' git -C ../clone log --format=%s
