#!/bin/bash
# clients.sh CLIENT: uses the server that origin.sh started, as $HOST at $PORT.
set -eu -o pipefail
origin=http://$HOST:$PORT

use_curl() {
  curl -fsS "$origin/"
  curl -fsS "$origin/source/numbers" | cmp - <(seq 100000)
  seq 100000 | curl -fsS --data-binary @- "$origin/cgi-bin/count"
}

clone_and_push() {
  git clone -q "$1" clone
  wc -l <clone/numbers
  git -C clone -c user.name=Test -c user.email=test@example.com commit -q --allow-empty -m second
  git -C clone push -q origin HEAD:pushed
  git ls-remote --heads "$1" | cut -f2
}

use_git_http() { clone_and_push "$origin/cgi-bin/git/project.git"; }

use_git_ssh() {
  export GIT_SSH_COMMAND="ssh -F none -i $PWD/key -o BatchMode=yes -o HostKeyAlias=origin \
    -o UserKnownHostsFile=$PWD/known_hosts"
  clone_and_push "ssh://git@$HOST:$PORT/~/project.git"
}

# With these settings, neither package manager asks any other server.

use_pip() {
  PIP_CONFIG_FILE=/dev/null python3 -m pip install -q --disable-pip-version-check --retries 0 \
    --index-url "$origin/simple" --trusted-host "$HOST" --target packages greeting
  PYTHONPATH=packages python3 -c 'import greeting; print(greeting.text)'
}

use_npm() {
  echo '{}' >package.json
  npm install --registry "$origin/npm/" --no-audit --no-fund --no-update-notifier \
    --fetch-retries 0 greeting >&2
  node -p 'require("greeting")'
}

"use_$1"
