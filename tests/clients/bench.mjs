// What hosting costs. scripts/bench-hosting runs it, as root.
import { execFile } from 'node:child_process';
import fs from 'node:fs';
import { promisify } from 'node:util';

import { Sandbox } from 'e2b';

import { picket, processesOf, Server } from './harness.mjs';

const rounds = 21;
const count = Number(process.argv[2] ?? 500);
const limits = ['--memory', '1G', '--cpus', '1', '--pids', '512', '--disk', '1G']; // The server's own.
const server = new Server({
  reserve_disk: false, // Few hosts have 1 GB for each.
  templates: ['empty', 'large'],
  tenants: { default: { quotas: { sandboxes: count + 1 } } },
});
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

async function run(...options) {
  const start = performance.now();
  const words = ['run', '--anonymous', ...options, '--', 'bash', '-lc', 'echo first'];
  await promisify(execFile)(picket, words, { env: server.environment });
  return performance.now() - start;
}

async function create(template) {
  const start = performance.now();
  const box = await Sandbox.create(template, server.as());
  let time;
  await box.commands.run('echo first', { onStdout: () => (time ??= performance.now() - start) });
  await box.kill();
  return time;
}

function makeSnapshot(name, script) {
  server.picket(['run', '--anonymous', '--name', name, '--', 'sh', '-ec', script]);
  server.picket(['snapshot', name, name]);
  server.picket(['rm', name]);
}

const kilobytes = (file, name) => Number(fs.readFileSync(file, 'utf8').match(`${name}: +(\\d+)`)[1]);

async function compare() {
  const ways = {
    run: () => run(),
    'run with limits': () => run(...limits),
    API: () => create('base'),
    'run --from empty': () => run('--from', 'empty'),
    'run --from 1 GB': () => run('--from', 'large'),
    'API from empty': () => create('empty'),
    'API from 1 GB': () => create('large'),
  };
  const times = Object.fromEntries(Object.keys(ways).map((name) => [name, []]));
  for (let round = 0; round < rounds; ++round) {
    for (const [name, way] of Object.entries(ways)) times[name].push(await way());
  }
  for (const [one, other] of [['API', 'run'], ['API', 'run with limits'], ['run --from 1 GB', 'run --from empty'], ['API from 1 GB', 'API from empty']]) {
    const ratios = times[one].map((time, round) => time / times[other][round]);
    const range = `${Math.min(...ratios).toFixed(2)} to ${Math.max(...ratios).toFixed(2)}`;
    const side = (name) => `${name} (${median(times[name]).toFixed(0)} ms)`;
    console.log(`${side(one)} / ${side(other)}: ${median(ratios).toFixed(2)}x (${range})`);
  }
}

async function idle() {
  const available = () => kilobytes('/proc/meminfo', 'MemAvailable');
  const before = available();
  const boxes = [];
  while (boxes.length < count) {
    boxes.push(await Sandbox.create({ ...server.as(), timeoutMs: 3600_000 }));
    await boxes.at(-1).commands.run('true');
  }
  const pids = [server.process.pid, ...boxes.flatMap((box) => processesOf(server, 'default', box.sandboxId))];
  const pss = pids.reduce((sum, pid) => sum + kilobytes(`/proc/${pid}/smaps_rollup`, 'Pss'), 0);
  const each = (total) => `${((total * 1024) / 1e6 / count).toFixed(1)} MB`;
  console.log(`${count} idle sandboxes, each: ${each(pss)} of PSS, ${each(before - available())} of the host's available memory`);
  for (const box of boxes) await box.commands.run('true');
}

try {
  makeSnapshot('empty', 'true');
  makeSnapshot('large', 'head -c 1000000000 /dev/urandom | split -b 100000 -a 4');
  await server.start();
  await compare();
  await idle();
} finally {
  await server.close();
  fs.rmSync(server.folder, { recursive: true });
}
