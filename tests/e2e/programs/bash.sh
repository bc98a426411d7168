#!/bin/bash
set -euo pipefail
shopt -s globstar

diff <(sort -u data/fruit) <(printf '%s\n' apple fig) || echo "differ $?"
{ yes | head -n 1; } || echo "statuses ${PIPESTATUS[*]}"
mapfile -t fruit <data/fruit
echo "${#fruit[@]} ${fruit[-1]}"
printf '%s\n' data/**

# Too long for a pipe, so that bash keeps it in a temporary file.
wc -c <<<"$(<data/numbers)"

coproc UPPER { sed -u 's/.*/\U&/'; }
echo 'from a coprocess' >&"${UPPER[1]}"
read -r answer <&"${UPPER[0]}"
echo "$answer"

jobs=()
for number in {1..20}; do
  echo "$number" >>shared &
  jobs+=($!)
done
wait "${jobs[@]}"
sort -n shared | paste -s

(umask 077 && : >private && stat -c %a private)
(ulimit -n 64 && ulimit -n)
(set -o noclobber && echo again >private) 2>/dev/null || echo 'not clobbered'
[[ private -nt data/fruit && data/nested -ef data/shortcut ]] && echo compared
echo 'through a name' >/dev/stdout
(exec -a renamed bash -c "echo \$0")
