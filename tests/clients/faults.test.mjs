// Refusals, TLS, and a server that is killed.
import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import { test } from 'node:test';

import { AuthenticationError, NotEnoughSpaceError, RateLimitError, Sandbox } from 'e2b';

import { eventually, isRoot, processesOf, Server } from './harness.mjs';

async function started(context, config) {
  const server = new Server(config);
  context.after(() => server.close());
  return server.start();
}

// Sends `text`, and then `trickle` again and again. Returns the answer.
async function raw(server, text, trickle) {
  const socket = net.connect(server.port, '127.0.0.1');
  socket.write(text);
  const timer = trickle && setInterval(() => socket.write(trickle), 100);
  const [answer] = await once(socket, 'data');
  clearInterval(timer);
  socket.destroy();
  return String(answer);
}

test('a wrong key, an oversized body, a slow client and nonsense are refused', async (context) => {
  const server = await started(context, { max_body: '1M', client_timeout: '1s' });
  await assert.rejects(Sandbox.create({ ...server.as(), apiKey: `e2b_${'0'.repeat(40)}` }), AuthenticationError);
  assert.match(await (await fetch(`${server.url}/sandboxes`)).text(), /X-API-Key is missing/);
  const box = await Sandbox.create(server.as());
  await box.files.write('fits', Buffer.alloc(1_000_000));
  await assert.rejects(box.files.write('large', Buffer.alloc(2_000_000)), /413.*limit of 1 MiB/);
  await assert.rejects(box.files.write('large', new Blob([Buffer.alloc(2_000_000)]).stream()), /413/);

  const start = `POST /sandboxes HTTP/1.1\r\nX-API-Key: ${server.keys.default}\r\n`;
  assert.match(await raw(server, `${start}Content-Length: 99999999999\r\n\r\n`), /^HTTP\/1.1 413/);
  assert.match(await raw(server, `${start}X-Slow: `, 'a'), /^HTTP\/1.1 408[^]*too slow/);
  assert.match(await raw(server, `${start}Content-Length: 9999\r\n\r\n`, ' '), /^HTTP\/1.1 408/);
  assert.match(await raw(server, `${start}X-Long: ${'a'.repeat(40_000)}\r\n\r\n`), /^HTTP\/1.1 413/);
  assert.match(await raw(server, 'nonsense\r\n\r\n'), /^HTTP\/1.1 400/);
  assert.match(await raw(server, `${start}Content-Length: 200000\r\n\r\n${'['.repeat(200_000)}`), /^HTTP\/1.1 400/);
  for (const body of [{ timeout: 'soon' }, { timeout: -1 }, { envVars: { A: 1 } }, { network: { denyOut: ['a b'] } }]) {
    assert.equal((await server.api('default', 'POST', '/sandboxes', body)).status, 400, JSON.stringify(body));
  }
  assert.equal((await server.api('default', 'POST', '/sandboxes', { templateID: '../..' })).status, 404);
  assert.equal((await server.api('default', 'GET', '/volumes')).status, 501);
  assert.equal((await server.api('default', 'POST', '/sandboxes', { x: Array(200_000).fill({}) })).status, 400);
  assert.equal((await server.api('default', 'POST', '/sandboxes', { x: Array(20_000).fill([[[[[[[[]]]]]]]]) })).status, 400);
  assert.equal((await server.api('default', 'GET', '/sandboxes/No space left on device')).status, 404);
  assert.deepEqual(server.stored('default'), [box.sandboxId]);

  for (const file of fs.readdirSync(`${server.state}/server`).filter((name) => name.startsWith('server.db'))) {
    assert.ok(!fs.readFileSync(`${server.state}/server/${file}`).includes(server.keys.default));
  }
  server.serve('--drop-keys', 'default');
  await assert.rejects(box.getInfo(), AuthenticationError);
});

test('quotas on sandboxes, snapshots and requests', async (context) => {
  const server = await started(context, { tenants: { small: { quotas: { sandboxes: 2, snapshots: 1, requests: 50 } } } });
  const tried = await Promise.allSettled([1, 2, 3, 4].map(() => Sandbox.create(server.as('small'))));
  const made = tried.flatMap(({ value }) => value ?? []);
  assert.equal(made.length, 2);
  assert.ok(tried.every(({ value, reason }) => value || reason instanceof RateLimitError));
  await made[0].createSnapshot();
  await assert.rejects(made[0].createSnapshot(), /quota is 1 snapshots/);
  await made[0].kill();
  await Sandbox.create(server.as('small'));
  const burst = await Promise.all(Array.from({ length: 400 }, () => server.api('small', 'GET', '/snapshots')));
  assert.equal(burst.find(({ status }) => status === 429).headers.get('retry-after'), '1');
  await eventually(async () => (await server.api('small', 'GET', '/snapshots')).ok);
});

test('a wrong configuration names its place', () => {
  assert.throws(() => new Server({ tenants: { a: { quotas: { memroy: '1G' } } } }).serve(), /serve.json:1: .*nearest known key is 'memory'/);
  assert.throws(() => new Server({ tenants: { a: { policy: 'missing.yaml' } } }).serve(), /missing.yaml.*No such file/);
  assert.throws(() => new Server({ templates: ['missing'] }).serve(), /no snapshot named missing/);
  assert.throws(() => new Server({}).serve('--listen', 'nowhere'), /expected ADDRESS:PORT/);
  if (!isRoot) assert.throws(() => new Server({ tenants: { a: {}, b: {} } }).serve(), /only one can be served: without root/);
});

test('TLS', async (context) => {
  const server = new Server({ tls: { certificate: 'cert.pem', key: 'key.pem' } });
  context.after(() => server.close());
  const words = 'req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem';
  execFileSync('openssl', words.split(' '), { cwd: server.folder, stdio: 'pipe' });
  await server.start();
  const script = `const box = await (await import('e2b')).Sandbox.create(${JSON.stringify(server.as())});
    await box.files.write('f', 'x'.repeat(300000));
    console.log((await box.commands.run('wc -c < f')).stdout.trim(), (await box.files.read('f')).length)`;
  const env = { ...process.env, NODE_EXTRA_CA_CERTS: `${server.folder}/cert.pem` };
  const options = { env, cwd: import.meta.dirname, encoding: 'utf8' };
  assert.equal(execFileSync('node', ['--input-type=module', '-e', script], options), '300000 300000\n');
  await assert.rejects(fetch(`http://127.0.0.1:${server.port}/health`));
});

test('kill -9 loses nothing that was acknowledged, and leaves no orphan', async (context) => {
  const server = await started(context, { reserve_disk: false, tenants: { default: { quotas: isRoot ? { disk: '20G' } : {} } } });
  const store = server.store('default');
  assert.throws(() => server.serve('--listen', '127.0.0.1:0'), /another server/);
  const [box, crashed] = [await Sandbox.create(server.as()), await Sandbox.create(server.as())];
  await crashed.files.write('f', 'outlasts its monitor');
  await box.files.write('f', 'acknowledged');
  await box.createSnapshot({ name: 'whole' });
  const service = await box.commands.run('sleep 1000', { background: true, timeoutMs: 0 });
  await service.disconnect();
  await box.commands.run('truncate -s 15G /tmp/long');
  const cut = [box.createSnapshot({ name: 'cut' })];
  await eventually(() => server.stored('default', 'snapshots').length === 2);
  for (let n = 0; n < 6; ++n) cut.push(Sandbox.create(server.as()));
  const settled = Promise.allSettled(cut);
  await eventually(() => server.stored('default').length > 2);
  await server.kill();
  const acknowledged = (await settled).flatMap(({ value }) => value?.sandboxId ?? []);
  process.kill(processesOf(server, 'default', crashed.sandboxId)[0], 'SIGKILL');
  // As if it had been started just before the kill.
  server.picket(['start', '--anonymous', '--name', 'orphan'], store);

  await server.start();
  const listed = (await Sandbox.list(server.as()).nextItems()).map(({ sandboxId }) => sandboxId).sort();
  for (const id of [box.sandboxId, crashed.sandboxId, ...acknowledged]) assert.ok(listed.includes(id));
  await eventually(() => String(server.stored('default')) === String(listed));
  await eventually(() => String(server.stored('default', 'snapshots')) === 'whole');
  assert.equal(await box.files.read('f'), 'acknowledged');
  assert.deepEqual((await box.commands.list()).map(({ pid }) => pid), [service.pid]);
  assert.equal(await (await Sandbox.create('whole', server.as())).files.read('f'), 'acknowledged');
  await eventually(async () => (await crashed.getInfo()).state === 'paused');
  assert.ok((await crashed.getInfo()).endAt > Date.now() + 3600_000);
  await assert.rejects(crashed.createSnapshot(), /connect to it first/);
  assert.equal(await (await crashed.connect()).files.read('f'), 'outlasts its monitor');
});

test('a full disk is refused, and the server goes on', { skip: !isRoot && 'a small file system takes root' }, async (context) => {
  // The server's own disk is a tmpfs in a mount namespace that lasts as long as this process.
  const server = new Server({ tenants: { default: { quotas: { disk: '4M' } } } });
  fs.mkdirSync(server.state);
  const script = `mount -t tmpfs -o size=100m,mode=700 none $PICKET_STATE_DIR; echo; cat`;
  const holder = spawn('unshare', ['-m', 'sh', '-ec', script], { env: server.environment });
  await once(holder.stdout, 'data');
  server.prefix = ['nsenter', '-m', '-t', String(holder.pid)];
  server.view = `/proc/${holder.pid}/root`;
  context.after(() => server.close().finally(() => holder.stdin.end()));
  await server.start();
  const box = await Sandbox.create(server.as());
  await assert.rejects(box.files.write('large', Buffer.alloc(6_000_000)), NotEnoughSpaceError);
  await box.files.remove('large');
  await box.files.write('f', 'kept');

  const filler = `${server.view}${server.state}/filler`;
  assert.throws(() => fs.writeFileSync(filler, Buffer.alloc(100_000_000)), /ENOSPC/);
  await assert.rejects(Sandbox.create(server.as()), /507.*No space left/);
  await assert.rejects(box.createSnapshot(), /507.*No space left/);
  fs.rmSync(filler);
  assert.equal(await (await box.connect()).files.read('f'), 'kept');
  await Sandbox.create(server.as());
  await assert.rejects(Sandbox.create(server.as()), /507.*cannot reserve 36.5 MiB/);
});

test('a monitor that does not answer is killed, and holds up no other tenant', async (context) => {
  const server = await started(context, { tenants: isRoot ? { a: {}, b: {} } : { a: {} } });
  const stuck = await Sandbox.create(server.as('a'));
  const processes = processesOf(server, 'a', stuck.sandboxId);
  await stuck.setTimeout(1000);
  process.kill(processes[0], 'SIGSTOP');
  if (isRoot) {
    await Sandbox.create({ ...server.as('b'), timeoutMs: 2000 });
    await eventually(() => server.stored('b').length === 0);
  }
  await eventually(() => server.stored('a').length === 0);
  await eventually(() => !fs.existsSync(`/proc/${processes.at(-1)}/cwd`));
});
