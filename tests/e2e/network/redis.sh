# shellcheck shell=bash disable=SC2154 # See serve.sh.

start() {
  # One program is both, by its name. Debian's redis-server adds only that name, and a service.
  (exec -a redis-server redis-check-rdb --bind 127.0.0.1 --port "$PORT" --dir "$data" \
    --unixsocket "$data/socket" --loglevel warning) &
}

is_ready() { redis-cli -p "$PORT" ping; }

ask() {
  redis-cli -p "$PORT" flushall
  redis-benchmark -p "$PORT" -c 20 -n 2000 incr visits >/dev/null
  redis-cli -p "$PORT" get visits
  head -c 3000000 /dev/zero | redis-cli -p "$PORT" -x set large
  redis-cli -p "$PORT" get large | wc -c
}

ask_nearby() {
  redis-cli -s "$data/socket" blpop queue 0 &
  redis-cli -p "$PORT" rpush queue job >/dev/null
  wait $!
  redis-cli -s "$data/socket" save
}
