#!/bin/sh
set -eu

mkdir -p node_modules/answer
echo 'module.exports = 42;' >node_modules/answer/index.js
echo 'process.once("message", (n) => process.send(n + 1, () => process.disconnect()));' >child.js
cat >main.js <<'END'
const { execFileSync, fork, spawn } = require("child_process");
const { createHash } = require("crypto");
const { once } = require("events");
const fs = require("fs");
const { pipeline } = require("stream/promises");
const { Worker } = require("worker_threads");
const zlib = require("zlib");

async function main() {
  console.log(require("answer"), fs.readdirSync("data"));

  const names = Array.from({ length: 100 }, (_, n) => `data/file-${n}`);
  await Promise.all(names.map((name) => fs.promises.writeFile(name, name)));
  const sizes = await Promise.all(names.map(async (name) => (await fs.promises.stat(name)).size));
  console.log(sizes.reduce((a, b) => a + b));
  await fs.promises.readFile("missing").catch((error) => console.log(error.code));
  await fs.promises.readFile("data").catch((error) => console.log(error.code));

  await pipeline(fs.createReadStream("data/numbers"), zlib.createGzip(), fs.createWriteStream("n.gz"));
  console.log(createHash("sha256").update(execFileSync("gzip", ["-dc", "n.gz"])).digest("hex"));

  const child = fork("child.js");
  child.send(1);
  console.log((await once(child, "message"))[0]);
  const sleeper = spawn("sleep", ["1000"]);
  sleeper.kill();
  console.log(await once(sleeper, "exit"));

  const source = "require('worker_threads').parentPort.postMessage(require('fs').readdirSync('src'))";
  console.log((await once(new Worker(source, { eval: true }), "message"))[0].join());

  const watcher = fs.watch("src");
  fs.appendFileSync("src/one.c", "\n");
  console.log(await once(watcher, "change"));
  watcher.close();

  fs.rmSync("data", { recursive: true });
  console.log(fs.existsSync("data"));
}

main();
END
exec node main.js
