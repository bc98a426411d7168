#!/bin/bash
# An entry point as database images have: starts as root, takes over the volume at /data, and goes on
# as the server's own user.
set -eu
PATH=$(echo /usr/lib/postgresql/*/bin):$PATH
if ((EUID == 0)); then
  install -d -o postgres -g postgres -m 2775 /run/postgresql
  find /data ! -user postgres -exec chown postgres:postgres {} +
  chmod 700 /data
  exec setpriv --reuid postgres --regid postgres --init-groups "$0"
fi
[[ -e /data/PG_VERSION ]] || initdb --no-sync --auth-local=peer --auth-host=trust /data >/dev/null
exec postgres -D /data -c jit=off 2>&1
