#!/bin/bash
# origin.sh http|ssh: fills the current folder with what clients.sh asks for, and serves it on
# loopback at $PORT. Clients know it as $HOST. For ssh, their key goes to the folder $CLIENT.
set -eu

make_repository() {
  git init -q -b main source
  seq 100000 >source/numbers
  git -C source add numbers
  git -C source -c user.name=Test -c user.email=test@example.com commit -qm first
  git clone -q --bare --config http.receivepack=true source project.git
}

make_wheel() {
  mkdir -p wheel/greeting-1.0.dist-info simple/greeting
  echo 'text = "hello from pip"' >wheel/greeting.py
  local info=wheel/greeting-1.0.dist-info file=greeting-1.0-py3-none-any.whl
  printf 'Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n' >$info/METADATA
  printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >$info/WHEEL
  touch $info/RECORD
  python3 -m zipfile -c $file wheel/*
  echo "<!DOCTYPE html><a href='/$file'>$file</a>" >simple/greeting/index.html
}

make_npm_package() {
  mkdir package npm
  local fields='"name": "greeting", "version": "1.0.0"'
  echo "{$fields}" >package/package.json
  echo 'module.exports = "hello from npm"' >package/index.js
  tar -czf greeting.tgz package
  cat >npm/greeting <<END
{"name": "greeting", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {$fields, "dist": {
  "tarball": "http://$HOST:$PORT/greeting.tgz", "shasum": "$(sha1sum <greeting.tgz | cut -c-40)"}}}}
END
}

serve_http() {
  make_wheel
  make_npm_package
  echo hello >index.html
  mkdir cgi-bin
  printf '#!/bin/sh\nGIT_PROJECT_ROOT=%q GIT_HTTP_EXPORT_ALL=1 exec git http-backend\n' "$PWD" \
    >cgi-bin/git
  printf '#!/bin/sh\nprintf "Content-Type: text/plain\\r\\n\\r\\n"; wc -c\n' >cgi-bin/count
  chmod +x cgi-bin/*
  exec busybox httpd -f -p "127.0.0.1:$PORT" -c /dev/null
}

# The server knows one account, whose home is this folder, and one key.
serve_ssh() {
  mkdir -m 700 .ssh
  ssh-keygen -q -t ed25519 -N '' -f "$CLIENT/key"
  cp "$CLIENT/key.pub" .ssh/authorized_keys
  echo "origin $(dropbearkey -t ed25519 -f host_key | grep ^ssh-)" >"$CLIENT/known_hosts"
  echo "git:x:$(id -u):$(id -g)::$PWD:/bin/sh" >passwd
  echo "git:x:$(id -g):" >group
  LD_PRELOAD=libnss_wrapper.so NSS_WRAPPER_PASSWD=$PWD/passwd NSS_WRAPPER_GROUP=$PWD/group \
    exec dropbear -F -E -s -j -k -r host_key -P pid -p "127.0.0.1:$PORT"
}

make_repository
"serve_$1"
