#!/bin/sh
set -eu

mkfifo started
sh -c 'echo >started; read -r line <started' 'a marker' &
child=$!
read -r _ <started

ps -o comm=,args= -p "$child"
test "$(ps -o ppid= -p "$child")" -eq $$ && echo 'our child'
test "$(pgrep -P $$ -f 'a marker')" -eq "$child" && echo found
test "$(readlink "/proc/$child/cwd")" = "$(pwd -P)" && echo 'same folder'
readlink "/proc/$child/exe"
kill -KILL "$child"
wait "$child" || echo "killed $?"
ps -p "$child" >/dev/null || echo gone

free | awk '$1 == "Mem:" && $2 > 0 { print "has memory" }'
uptime | grep -c 'load average'
test "$(nproc)" -ge 1 && uname -sm
