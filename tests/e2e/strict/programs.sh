#!/bin/sh
# Programs that use what the strict profile narrows, and must work all the same.
set -eu

cat >cluster.js <<'END'
const cluster = require("cluster"), net = require("net");
if (cluster.isPrimary) {
  cluster.fork().on("listening", ({ port }) => net.connect(port, "127.0.0.1").on("data", (said) => {
    console.log(`${said}`);
    cluster.disconnect();
  }));
} else {
  net.createServer((peer) => peer.end("from a worker")).listen(0, "127.0.0.1");
}
END
node cluster.js

cat >pool.py <<'END'
import multiprocessing
if __name__ == "__main__":
    with multiprocessing.get_context("forkserver").Pool(1) as pool:
        print(pool.apply(abs, (-5,)))
END
python3 pool.py

mkdir package
echo '{"name": "local", "version": "1.0.0", "scripts": {"postinstall": "touch built"}}' \
  >package/package.json
npm pack --silent --offline ./package >/dev/null
npm install --silent --offline --no-audit ./local-1.0.0.tgz
ls node_modules/local/built

# With its output discarded, grep drains its input by splice.
seq 100000 | grep 1 >/dev/null && echo drained
