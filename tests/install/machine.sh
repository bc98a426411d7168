# shellcheck shell=bash
# For the scripts that change the machine, and so are for the throw-away one of scripts/test-qemu.
# Sourcing this unpacks the package there.
set -euo pipefail
if [[ ! -v PICKET_TEST_OWNS_SYSTEMD ]]; then
  echo "run this with scripts/test-qemu" >&2
  exit 125
fi
trap 'echo "failed: $BASH_COMMAND" >&2' ERR

dpkg-deb --fsys-tarfile build/packages/*.deb | tar -x --keep-directory-symlink -C /
