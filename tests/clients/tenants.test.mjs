// Two tenants of one server, which root has started. Each hog runs under its sandbox's limits.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import { after, before, test } from 'node:test';

import { Sandbox } from 'e2b';

import { eventually, processesOf, Server } from './harness.mjs';

const quotas = { memory: '128M', cpus: 0.5, pids: 64, disk: '32M' };
const server = new Server({ templates: ['shared'], tenants: { a: { quotas, policy: 'a.yaml' }, b: { quotas } } });
const origin = http.createServer((request, response) => response.end('origin'));
let a, b;

const output = async (box, command, user) => (await box.commands.run(command, { user })).stdout;
const works = (box, command, user = 'root') => output(box, command, user).then(() => true, (error) => {
  if (error.exitCode === undefined) throw error;
  return false;
});

// Takes, with `hold`, each thing that has a name; or lists those that are taken.
const names = `
import ctypes, fcntl, socket, sys, time
def bound(family, address):
    one = socket.socket(family)
    one.bind(address)
    one.listen()
    return one
def locked(path, lock):
    one = open(path)
    lock(one, fcntl.LOCK_EX | fcntl.LOCK_NB)
    return one
def segment():
    if ctypes.CDLL(None).shmget(77, 4096, 0o3600) < 0:
        raise OSError()
held = []
for name, take in dict(
        port=lambda: bound(socket.AF_INET, ('127.0.0.1', 7000)),
        abstract=lambda: bound(socket.AF_UNIX, '\\0name'),
        template=lambda: locked('/home/user/common', fcntl.flock),
        program=lambda: locked('/usr/bin/env', fcntl.flock),
        shm=lambda: open('/dev/shm/name', 'x'),
        ipc=segment).items():
    try:
        held.append(take())
    except OSError:
        print(name, end=' ')
print(flush=True)
if sys.argv[1:]:
    time.sleep(1000)
`;

before(async () => {
  await once(origin.listen(0, '127.0.0.1'), 'listening');
  server.write('a.yaml', `
    commands: {require_approval: [uname]}
    network: {allow: [origin.example.com], hosts: {origin.example.com: 127.0.0.1}}`);
  server.picket(['run', '--anonymous', '--name', 'maker', '--', 'sh', '-c', 'echo common > common; echo "$0" > names.py', names.replace('\\0', '\\\\0')]);
  server.picket(['snapshot', 'maker', 'shared']);
  await server.start();
  [a, b] = [await Sandbox.create('shared', server.as('a')), await Sandbox.create('shared', server.as('b'))];
});
after(async () => {
  origin.close();
  await server.close();
});

test('each sandbox has its own host user, cgroup and disk', async () => {
  const facts = (tenant, box) => {
    const pid = processesOf(server, tenant, box.sandboxId).at(-1);
    const read = (name) => fs.readFileSync(`/proc/${pid}/${name}`, 'utf8');
    return [read('status').match(/^Uid:\t(\d+)/m)[1], read('cgroup').match(/picket-run.\w+/)[0]];
  };
  const [ofA, ofB] = [facts('a', a), facts('b', b)];
  assert.ok(ofA[0] > 1e9 && ofB[0] > 1e9 && ofA[0] !== ofB[0] && ofA[1] !== ofB[1], `${ofA} ${ofB}`);
  assert.ok(Number(await output(a, 'df --output=avail -m . | tail -1')) <= 32);
  assert.throws(() => server.picket(['snapshots', 'rm', 'shared']), /was started from it/);
});

test('by system call, neither finds anything of the other', async () => {
  await output(a, 'echo a-only | tee common /tmp/mark > /dev/shm/mark');
  let ready = '';
  await a.commands.run('/usr/bin/python3 names.py hold', { background: true, timeoutMs: 0, onStdout: (text) => (ready += text) });
  await eventually(() => ready === '\n');
  assert.equal(await output(a, '/usr/bin/python3 names.py'), 'port abstract template program shm ipc \n');
  assert.equal(await output(b, '/usr/bin/python3 names.py'), '\n');
  for (const probe of ['grep -rqs a-only /home /tmp /dev/shm', 'pgrep -x python3']) {
    assert.deepEqual([await works(a, probe), await works(b, probe)], [true, false], probe);
  }
  assert.equal(await works(b, `ls ${server.state}/server/tenants/a`), false);
  assert.equal(await works(b, `curl -s ${server.url}/health`), false);
  await works(b, `kill -9 ${processesOf(server, 'a', a.sandboxId).join(' ')}; kill -9 -1`);
  assert.equal(await works(a, 'pgrep -x python3'), true);
});

test('by the API, neither finds anything of the other', async () => {
  const id = a.sandboxId;
  await a.createSnapshot({ name: 'of-a' });
  for (const route of ['GET ', 'GET /diff', 'GET /audit', 'GET /approvals', 'GET /bundle', 'POST /timeout', 'POST /pause',
    'POST /connect', 'POST /snapshots', 'POST /approvals/x', 'DELETE ']) {
    const [method, path] = route.split(' ');
    const answer = await server.api('b', method, `/sandboxes/${id}${path}`);
    assert.deepEqual(await answer.json(), { code: 404, message: `there is no sandbox ${id}` }, route);
  }
  assert.deepEqual((await Sandbox.list(server.as('b')).nextItems()).map((one) => one.sandboxId), [b.sandboxId]);
  assert.deepEqual(await Sandbox.listSnapshots(server.as('b')).nextItems(), []);
  for (const name of ['of-a', `${server.store('a')}/snapshots/of-a`, '../../a/snapshots/of-a']) {
    await assert.rejects(Sandbox.create(name, server.as('b')), /no template or snapshot/);
    await Sandbox.deleteSnapshot(name, server.as('b')).catch(() => {});
  }
  assert.deepEqual(server.stored('a', 'snapshots'), ['of-a']);
  await b.createSnapshot({ name: 'of-a' }); // Not even the name is taken.
  const read = (token) => fetch(`${server.url}/files?path=common`, { headers: { 'E2b-Sandbox-Id': id, 'X-Access-Token': token } });
  assert.equal((await read(b.envdAccessToken)).status, 401);
  assert.equal(await (await read(a.envdAccessToken)).text(), 'a-only\n');
  assert.doesNotMatch(await (await fetch(`${server.url}/metrics`)).text(), new RegExp(`${id}|"a"`));
});

test("a tenant's policy is the most that its sandboxes get", async () => {
  const reach = `curl -sS origin.example.com:${origin.address().port}`;
  assert.deepEqual([await output(a, reach), await works(b, reach)], ['origin', false]);
  for (const less of [{ allowInternetAccess: false }, { network: { denyOut: ['*.example.com'] } }]) {
    const box = await Sandbox.create({ ...server.as('a'), ...less });
    assert.equal(await works(box, reach), false);
    await box.kill();
  }
  const asked = output(a, 'uname');
  const approvals = `/sandboxes/${a.sandboxId}/approvals`;
  const { id } = await eventually(async () => (await (await server.api('a', 'GET', approvals)).json())[0]);
  assert.equal((await server.api('a', 'POST', `${approvals}/${id}`, { approve: true })).status, 204);
  assert.equal(await asked, 'Linux\n');
});

test("hogs end at their limits while the other's commands answer", async () => {
  const meanwhile = async (work) => {
    let done = false;
    const result = work.catch((error) => error).finally(() => (done = true));
    do assert.equal(await output(b, 'echo answer | tee /tmp/f'), 'answer\n');
    while (!done);
    return result;
  };
  let errors = '';
  const onStderr = (text) => (errors += text);
  const bomb = await a.commands.run('f() { f | f & }; f; sleep 1000', { background: true, onStderr });
  await meanwhile(eventually(() => /Resource temporarily unavailable/.test(errors)));
  await meanwhile(bomb.kill());
  await eventually(() => works(a, '[ $(pgrep -cx bash) -lt 4 ]'));
  assert.match((await meanwhile(output(a, 'tail /dev/zero'))).error, /memory limit of 128 MiB/);
  assert.match((await meanwhile(output(a, 'cat /dev/zero > filler'))).stderr, /No space left/);
  assert.equal(await output(a, 'rm filler; truncate -s 1G sparse; echo alive'), 'alive\n');
  await assert.rejects(a.createSnapshot(), /413.*limit/);
});

test('nothing is left behind for the next', async () => {
  const pids = processesOf(server, 'a', a.sandboxId);
  await a.kill();
  assert.deepEqual(server.stored('a'), []);
  assert.deepEqual(pids.slice(1).filter((pid) => fs.existsSync(`/proc/${pid}`)), []);
  const next = await Sandbox.create('shared', server.as('b'));
  assert.equal(await output(next, 'cat common; ls -A /tmp /dev/shm; /usr/bin/python3 names.py'), 'common\n/dev/shm:\n\n/tmp:\n\n');
  assert.equal((await server.api('b', 'GET', `/sandboxes/${a.sandboxId}/audit`)).status, 404);
  assert.equal((await server.api('a', 'GET', `/sandboxes/${a.sandboxId}/audit`)).status, 200);
});
