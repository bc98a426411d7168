# shellcheck shell=bash
# Vite keeps what it has served until its watcher reports a change. npm.host makes that change.
cp -r "$WORK_DOWNLOADS/npm" /tmp/npm-cache
cp "$WORK_DOWNLOADS"/package{,-lock}.json .
npm ci --offline --cache /tmp/npm-cache --no-audit --no-fund
npm exec --offline -- vite --host 127.0.0.1 --port 5173 >log 2>&1 &
serves() { curl -fsS http://127.0.0.1:5173/main.js | grep "$1"; }
eventually serves before
echo 'edit now'
eventually serves after
eventually shows log 'page reload main.js'
