# shellcheck shell=bash
PATH=$(printf '%s:' /usr/lib/postgresql/*/bin)$PATH
export PGUSER=tester PGDATABASE=postgres PGHOST=127.0.0.1
as_server() { setpriv --reuid 65534 --regid 65534 --clear-groups "$@"; }
install -d -o 65534 -g 65534 /tmp/server
cd /tmp/server || exit
as_server initdb --auth trust --username tester cluster
as_server pg_ctl -D cluster -o '-k /tmp/server' -l log -w start
expect 65534 stat -c %u cluster/PG_VERSION
pgbench -q -i
pgbench -c 4 -t 100
# It must recover what was committed.
as_server pg_ctl -D cluster -m immediate -o '-k /tmp/server' -l log -w restart
expect 400 psql -XAt -h /tmp/server -c 'select count(*) from pgbench_history'
as_server pg_ctl -D cluster -w stop
