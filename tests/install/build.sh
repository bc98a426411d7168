# shellcheck shell=bash
# build.sh PICKET: builds a program in a sandbox and reviews it, and then has each of Picket's other
# programs do something. For scripts/test-install, in a root where Picket is installed.
set -eux
picket=$1
bin=$(dirname "$(command -v "$picket")")
work=$(mktemp -d)
export PICKET_STATE_DIR=$work/state
mkdir "$work/project"
cd "$work/project"
printf '#include <stdio.h>\nint main(void) { return puts("built") < 0; }\n' >hello.c

"$picket" doctor
"$picket" run --name build -- sh -c 'make hello && ./hello >said'
[[ ! -e hello ]]
"$picket" diff build said | grep -x +built # libgit2.
"$picket" apply build
[[ $(./hello) == built ]]

"$picket" run --allow-host 127.0.0.1:9 -- true # picket-gate.
"$picket" start --name up
"$picket" cp up:"$PWD/said" "$work/copied" # picket-helper.
"$picket" rm --force up
cmp said "$work/copied"
"$picket" snapshot build built
"$picket" snapshots export built "$work/built.tar" # picket-archive.
tar -tf "$work/built.tar" >/dev/null
"$picket" serve --new-key default | grep ^e2b_ >/dev/null # picket-server.
"$bin/picket-oci" --version
"$bin/containerd-shim-picket-v1" -v
