// The unmodified e2b SDK, with only its three variables set.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import { after, before, test } from 'node:test';

import { FileNotFoundError, Sandbox, SandboxNotFoundError, TimeoutError } from 'e2b';

import { eventually, isRoot, Server } from './harness.mjs';

const server = new Server();
let box;
const output = async (command, options) => (await box.commands.run(command, options)).stdout;

before(async () => {
  await server.start();
  process.env.E2B_API_URL = process.env.E2B_SANDBOX_URL = server.url;
  process.env.E2B_API_KEY = server.keys.default;
  box = await Sandbox.create({ envs: { GREETING: 'hello' }, metadata: { job: 'a b&c%' } });
});
after(() => server.close());

test('says why it serves one tenant', () => {
  assert.equal(/one tenant only: without root/.test(server.errors), !isRoot);
});

test('commands: output, status, variables, folder and user', async () => {
  assert.equal(await output('echo $GREETING $USER $PWD'), 'hello user /home/user\n');
  const options = { cwd: '/tmp', user: 'root', envs: { GREETING: 'hi' } };
  assert.equal(await output('echo $GREETING $(id -u) $PWD ~', options), 'hi 0 /tmp /root\n');
  await assert.rejects(output('echo no >&2; exit 3'), { exitCode: 3, stderr: 'no\n' });
  await assert.rejects(output('true', { cwd: '/missing' }), /cannot enter \/missing/);
  await assert.rejects(output('true', { user: 'other' }), /'user', 'root' or a number/);
  assert.equal((await output('head -c 3000000 /dev/zero')).length, 3000000);
  const all = await Promise.all(Array.from({ length: 40 }, (_, n) => output(`echo ${n}`)));
  assert.deepEqual(all.map(Number), [...all.keys()]);
});

test('commands: streaming, background, input, and connecting again', async () => {
  let seen = '';
  const onStdout = (text) => (seen += text);
  const cat = await box.commands.run('cat', { background: true, stdin: true, onStdout });
  await cat.sendStdin('one\n');
  await eventually(() => seen === 'one\n');
  await cat.disconnect();
  assert.deepEqual((await box.commands.list()).map(({ pid }) => pid), [cat.pid]);
  const again = await box.commands.connect(cat.pid);
  await box.commands.sendStdin(cat.pid, 'two\n');
  await box.commands.closeStdin(cat.pid);
  assert.equal((await again.wait()).stdout, 'two\n');
  assert.equal(await box.commands.kill(cat.pid), false);
});

test('commands: a kill and a timeout end the descendants', async () => {
  const family = 'setsid sleep 1000 & sleep 1000';
  const count = async () => Number(await output('pgrep -cx sleep || true'));
  const handle = await box.commands.run(family, { background: true });
  await eventually(async () => (await count()) === 2);
  assert.equal(await handle.kill(), true);
  await assert.rejects(handle.wait(), { exitCode: -1 });
  await assert.rejects(output(family, { timeoutMs: 500 }), TimeoutError);
  await eventually(async () => (await count()) === 0);
});

test('terminals', async () => {
  let screen = '';
  const onData = (bytes) => (screen += Buffer.from(bytes));
  const shell = await box.pty.create({ cols: 100, rows: 30, onData });
  const type = (keys) => box.pty.sendInput(shell.pid, Buffer.from(keys));
  await type('stty size\n');
  await eventually(() => screen.includes('30 100'));
  await box.pty.resize(shell.pid, { cols: 120, rows: 50 });
  await type('stty size; exit\n');
  await shell.wait();
  assert.match(screen, /50 120/);
});

test('files: write, read, list, move and remove', async () => {
  const { files } = box;
  assert.equal((await files.write('docs/a "b".txt', 'text')).path, '/home/user/docs/a "b".txt');
  assert.equal(await files.read('~/docs/a "b".txt'), 'text');
  const bytes = randomBytes(5_000_000);
  await files.write([{ path: 'docs/deep/big', data: bytes }, { path: 'docs/empty', data: '' }]);
  await files.write('/tmp/streamed', new Blob([bytes]).stream());
  for (const path of ['docs/deep/big', '/tmp/streamed']) {
    assert.ok(bytes.equals(await files.read(path, { format: 'bytes' })));
  }
  assert.equal(await files.read('docs/empty'), '');
  assert.match(await files.read('/proc/meminfo'), /MemTotal/);
  const listed = (await files.list('docs', { depth: 2 })).map(({ name, type }) => `${type} ${name}`);
  assert.deepEqual(listed, ['file a "b".txt', 'dir deep', 'file big', 'file empty']);
  const { size, owner, permissions } = await files.getInfo('docs/deep/big');
  assert.deepEqual([size, owner, permissions], [bytes.length, 'user', '-rw-r--r--']);
  assert.deepEqual([await files.makeDir('x/y'), await files.makeDir('x/y')], [true, false]);
  assert.equal((await files.rename('docs', '/tmp/docs')).path, '/tmp/docs');
  await files.remove('/tmp/docs');
  assert.deepEqual([await files.exists('/tmp/docs'), await files.exists('x')], [false, true]);
  await assert.rejects(files.read('missing'), FileNotFoundError);
  await assert.rejects(files.read('x'), /not a regular file/);
  await assert.rejects(files.write('/root/f', 'no'), /Permission denied/);
  await files.write('/root/f', 'yes', { user: 'root' });
});

test('files: signed addresses', async () => {
  assert.ok((await fetch(await box.uploadUrl('signed'), { method: 'POST', body: 'up' })).ok);
  const url = await box.downloadUrl('signed', { useSignatureExpiration: 600 });
  assert.equal(await (await fetch(url)).text(), 'up');
  assert.equal((await fetch(url.replace('path=signed', 'path=other'))).status, 401);
  assert.equal((await fetch(url, { method: 'POST', body: 'x' })).status, 401);
  assert.equal((await fetch(await box.downloadUrl('signed', { useSignatureExpiration: -9 }))).status, 401);
});

test('files: watch', async () => {
  const events = [];
  await box.files.makeDir('watched');
  const note = ({ type, name }) => events.push(`${type} ${name}`);
  const watch = await box.files.watchDir('watched', note, { recursive: true });
  await output('cd watched; mkdir sub; touch sub/early');
  await eventually(() => events.includes('create sub/early'));
  await output('cd watched; echo > sub/f; rm sub/f');
  await eventually(() => events.includes('write sub/f') && events.includes('remove sub/f'));
  await watch.stop();
  await assert.rejects(box.files.watchDir('missing', note), FileNotFoundError);
  await eventually(async () => (await output('pgrep -cx helper || true')) === '0\n');
});

test('port previews, with WebSocket upgrades', async () => {
  await box.files.write('web.js', `
    require('http').createServer(async (request, response) => response.end(
      [request.url, request.headers['x-api-key'], ...await request.toArray()].join(' ')))
    .on('upgrade', (request, socket) => {
      socket.write('HTTP/1.1 101 Switching\\r\\nUpgrade: websocket\\r\\n\\r\\n');
      socket.pipe(socket);
    }).listen(3000, 'localhost')`);
  const host = box.getHost(3000);
  assert.equal((await server.preview(host, '/')).status, 502);
  await output('node web.js &');
  await eventually(async () => (await server.preview(host, '/')).status === 200);
  const sent = { method: 'POST', body: 'body', headers: { 'x-api-key': 'not for guests' } };
  assert.equal((await server.preview(host, '/health?q', sent)).text, '/health?q  body');
  const headers = { host, connection: 'upgrade', upgrade: 'websocket' };
  const [, socket] = await once(http.get(server.url, { headers }), 'upgrade');
  socket.write('echo');
  assert.equal(String(await once(socket, 'data')), 'echo');
  socket.destroy();

  const closed = await Sandbox.create({ network: { allowPublicTraffic: false } });
  const token = { headers: { 'e2b-traffic-access-token': closed.trafficAccessToken } };
  assert.equal((await server.preview(closed.getHost(80), '/')).status, 403);
  assert.match((await server.preview(closed.getHost(80), '/', token)).text, /nothing listens/);
  await closed.kill();
});

test('create by both routes, list, connect and kill', async () => {
  const made = await server.api('default', 'POST', '/sandboxes', { templateID: 'base' });
  assert.equal(made.status, 201);
  const { sandboxID } = await made.json();
  const ids = async (pages) => (await pages.nextItems()).map(({ sandboxId }) => sandboxId);
  const pages = Sandbox.list({ limit: 1 });
  assert.deepEqual([await ids(pages), await ids(pages), pages.hasNext], [[sandboxID], [box.sandboxId], false]);
  assert.deepEqual(await ids(Sandbox.list({ query: { metadata: { job: 'a b&c%' } } })), [box.sandboxId]);
  const other = await Sandbox.connect(sandboxID);
  assert.deepEqual(await other.files.list('.'), []);
  assert.deepEqual([await other.isRunning(), await other.kill(), await other.isRunning()], [true, true, false]);
  assert.equal(await other.kill(), false);
  await assert.rejects(Sandbox.connect(sandboxID), SandboxNotFoundError);
  await assert.rejects(Sandbox.create('missing'), /no template or snapshot named missing/);
  await assert.rejects(Sandbox.create({ network: { allowOut: ['example.com'] } }), /policy says/);
  assert.match(await (await server.api('default', 'GET', `/sandboxes/${sandboxID}/audit`)).text(), /"end"/);
});

test('timeouts and pauses', async () => {
  const [brief, napping] = [await Sandbox.create(), await Sandbox.create({ lifecycle: { onTimeout: 'pause' } })];
  await assert.rejects(brief.setTimeout(25 * 3600_000), /quota of 24h/);
  await napping.commands.run('echo kept > f; sleep 1000 &');
  for (const one of [brief, napping]) await one.setTimeout(1000);
  await eventually(async () => !(await brief.isRunning()) && !(await napping.isRunning()));
  await assert.rejects(brief.getInfo(), SandboxNotFoundError);
  assert.equal((await napping.getInfo()).state, 'paused');
  assert.equal(await napping.pause(), false);
  const look = async () => (await napping.commands.run('cat f; pgrep -cx sleep || true')).stdout;
  await napping.connect();
  assert.equal(await look(), 'kept\n1\n');
  assert.equal(await napping.pause({ keepMemory: false }), true);
  await napping.connect();
  assert.equal(await look(), 'kept\n0\n');
  await napping.kill();
});

test('the profile is strict unless configured, and a sandbox keeps its own', async () => {
  const tee = `perl -e 'print syscall(276, 0, 1, 0, 0)'`;
  assert.equal(await output(tee), '-1');
  const other = await new Server({ profile: 'standard' }).start();
  try {
    const options = { apiUrl: other.url, sandboxUrl: other.url, apiKey: other.keys.default };
    const old = await Sandbox.create(options);
    await old.pause({ keepMemory: false });
    await other.kill('SIGTERM');
    other.write('serve.json', JSON.stringify({ profile: 'standard', tenants: { default: { profile: 'strict' } } }));
    await other.start();
    await old.connect();
    assert.equal((await old.commands.run(tee)).stdout, '0');
    assert.equal((await (await Sandbox.create(options)).commands.run(tee)).stdout, '-1');
  } finally {
    await other.close();
  }
});

test('snapshots are templates', async () => {
  await output('echo saved > saved; echo private > /tmp/private');
  const { snapshotId } = await box.createSnapshot({ name: 'saved' });
  await assert.rejects(box.createSnapshot({ name: 'saved' }), /is taken/);
  const copy = await Sandbox.create(snapshotId);
  assert.equal((await copy.commands.run('echo more >> saved; cat saved /tmp/private')).stdout, 'saved\nmore\nprivate\n');
  assert.deepEqual((await box.listSnapshots().nextItems()).map((one) => one.snapshotId), ['saved']);
  await assert.rejects(Sandbox.deleteSnapshot('saved'), /must be removed first/);
  await copy.kill();
  assert.deepEqual([await Sandbox.deleteSnapshot('saved'), await Sandbox.deleteSnapshot('saved')], [true, false]);
});

test('evidence, metrics and the OpenAPI document', async () => {
  const get = (path) => server.api('default', 'GET', `/sandboxes/${box.sandboxId}/${path}`);
  await output('echo evidence > proof');
  assert.match(await (await get('diff')).text(), /\+evidence/);
  assert.ok((await (await get('diff?format=json')).json()).some(({ path }) => path === 'proof'));
  assert.match(await (await get('audit')).text(), /echo evidence > proof/);
  const input = Buffer.from(await (await get('bundle')).arrayBuffer());
  assert.match(execFileSync('tar', ['-xO', 'bundle/changes.patch'], { input, encoding: 'utf8' }), /\+evidence/);
  assert.match(await (await fetch(`${server.url}/metrics`)).text(), /^picket_sandboxes\{state="running"\} 1$/m);

  const { paths } = await (await fetch(`${server.url}/openapi.json`)).json();
  const agent = { 'E2b-Sandbox-Id': box.sandboxId, 'X-Access-Token': box.envdAccessToken, 'Content-Type': 'application/json' };
  for (const [path, methods] of Object.entries(paths)) {
    for (const [method, { security }] of Object.entries(methods)) {
      const headers = security?.length ? agent : { 'X-API-Key': server.keys.default };
      const { status } = await fetch(server.url + path, { method, headers, body: method === 'post' ? '[' : undefined });
      assert.ok(status < 500, `${method} ${path} gives ${status}`);
    }
  }
});
