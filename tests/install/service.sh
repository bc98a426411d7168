# shellcheck shell=bash
# Installs the package and puts its unit through a restart, a crash and a stop, with a sandbox up.
# Then starts the unit of the tarball.
#
#   scripts/package && scripts/test-qemu -- bash tests/install/service.sh
# shellcheck source=tests/install/machine.sh
source tests/install/machine.sh
trap 'echo "failed: $BASH_COMMAND" >&2; systemctl status --no-pager picket' ERR

call() { curl -fsS --noproxy '*' -H "X-API-Key: $key" "http://127.0.0.1:8281$1" "${@:2}"; }
await_server() { call /health --retry 60 --retry-delay 1 --retry-all-errors &>/dev/null; }
as_tenant() { PICKET_STATE_DIR=/var/lib/picket/server/tenants/acme picket "$@"; }

# The same process still runs in the sandbox, and the server knows of it.
check_sandbox() {
  await_server
  as_tenant exec "$id" -- kill -0 "$pid"
  call "/sandboxes/$id" | grep '"state": *"running"' >/dev/null
  echo "the sandbox survived $1"
}

ip link set lo up
systemctl daemon-reload
systemd-analyze verify --man=no picket.service
[[ $(systemctl is-enabled picket || true) == disabled ]]

mkdir -p /etc/picket
echo 'tenants: {acme: {quotas: {disk: 16M}}}' >/etc/picket/serve.yaml
echo PICKET_LISTEN=127.0.0.1:8281 >/etc/picket/serve.env
# The machine's root is an overlay in memory, which cannot hold layers.
mkdir "$TMPDIR/state"
mount --mkdir --bind "$TMPDIR/state" /var/lib/picket
systemctl enable --now picket
key=$(PICKET_STATE_DIR=/var/lib/picket picket serve --config /etc/picket/serve.yaml --new-key acme)
await_server
id=$(call /sandboxes --json '{"templateID": "base", "timeout": 900}' |
  sed -E 's/.*"sandboxID": *"([^"]*)".*/\1/')
pid=$(as_tenant exec "$id" --detach -- sleep 900)
as_tenant exec "$id" -- test ! -e /etc/picket/serve.env

systemctl restart picket
check_sandbox "a restart"
systemctl kill --kill-whom=main --signal=KILL picket
check_sandbox "a crash"
systemctl stop picket
systemctl start picket
check_sandbox "a stop"
call "/sandboxes/$id" -X DELETE

systemctl disable --now picket
rm /usr/bin/picket /usr/lib/systemd/system/picket.service
tar -xf build/packages/picket-*.tar.gz --no-same-owner -C /opt
ln -s /opt/picket-*/bin/picket /usr/local/bin/
systemctl link /opt/picket-*/lib/systemd/system/picket.service
systemctl enable --now picket
await_server
[[ $(readlink "/proc/$(systemctl show --value -p MainPID picket)/exe") == /opt/picket-* ]]
echo "the unit runs from another prefix"
