# shellcheck shell=bash
start() {
  # One program is both, by its name.
  (exec -a redis-server redis-check-rdb --bind 127.0.0.1 --dir "$PWD" --loglevel warning) &
  eventually expect PONG redis-cli ping
}
start
redis-benchmark -c 20 -n 5000 incr visits >/dev/null
redis-cli bgsave
eventually test -s dump.rdb
redis-cli shutdown nosave
wait
start
expect 5000 redis-cli get visits
