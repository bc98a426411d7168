# shellcheck shell=bash disable=SC2154 # See serve.sh.

PATH=$(printf '%s:' /usr/lib/postgresql/*/bin)$PATH
export PGUSER=tester PGDATABASE=postgres PGPORT=$PORT

start() {
  local as_user=()
  if ((EUID == 0)); then # PostgreSQL refuses to be root.
    as_user=(setpriv --reuid 65534 --regid 65534 --clear-groups)
    chown 65534:65534 "$data"
  fi
  cd "$data" || return
  "${as_user[@]}" initdb --no-sync --auth trust --username tester cluster >/dev/null
  "${as_user[@]}" postgres -D cluster -F -h 127.0.0.1 -k "$data" &
}

is_ready() { pg_isready -h 127.0.0.1; }

query() { psql -X -qAt -v ON_ERROR_STOP=1 -h "$1" -c "$2"; }

ask() {
  query 127.0.0.1 'create temp table t as select generate_series(1, 1000) n; select sum(n) from t'
  query 127.0.0.1 'select generate_series(1, 200000)' | cmp - <(seq 200000)
}

ask_nearby() {
  query 127.0.0.1 'select inet_client_addr()'
  query "$data" 'select inet_client_addr() is null'
}
