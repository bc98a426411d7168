#!/bin/bash
# serve.sh SERVER.sh: starts the server on $PORT and is its client, then says "serving" and keeps it
# up until the input ends. SERVER.sh defines start, which leaves it running as the last background
# job with its files in $data; is_ready; ask, a client over TCP; and ask_nearby, for what only a
# client on the same machine can do.
set -eu
# shellcheck source=/dev/null
source "$1"
data=$(mktemp -d)
chmod 755 "$data"
trap 'rm -r "$data"' EXIT

start >&2
server=$!
until is_ready >/dev/null 2>&1; do
  kill -0 "$server"
  sleep 0.05
done
ask
ask_nearby
echo serving
cat
kill "$server"
wait "$server"
echo stopped
