// `picket mcp` under the official client.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import { before, test } from 'node:test';

import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';

import { eventually, picket, Server } from './harness.mjs';

const place = new Server(); // Only for its folders.
const workspace = `${place.folder}/project`;
const client = new Client({ name: 'test', version: '1' });

async function use(name, args, options) {
  const { content, isError } = await client.callTool({ name, arguments: args }, undefined, options);
  return (isError ? 'error: ' : '') + content[0].text;
}
const run = (command, more, options) => use('run_command', { command, ...more }, options);

before(async () => {
  fs.mkdirSync(workspace);
  place.write('project/given.txt', 'given\n');
  place.write('project/.env', 'hidden\n');
  fs.mkdirSync(`${workspace}/conf`);
  place.write('project/conf/.env', 'not for the agent\n');
  const policy = place.write('p.yaml', `
    workspace: {hidden_paths: ['**/.env']}
    commands: {require_approval: [uname]}
    secrets: {expose: [TOKEN]}`);
  const env = { ...place.environment, TOKEN: 'a-made-up-value' };
  const args = ['mcp', '--name', 'agent', '--policy', policy];
  await client.connect(new StdioClientTransport({ command: picket, args, cwd: workspace, env }));
});

test('has five tools', async () => {
  const names = (await client.listTools()).tools.map(({ name }) => name);
  assert.deepEqual(names, ['run_command', 'read_file', 'write_file', 'list_files', 'diff']);
  await assert.rejects(use('approve', {}), /unknown tool/);
  assert.match(await use('read_file', { path: 7 }), /^error: the arguments are wrong/);
});

test('reads, writes, lists, runs and shows the diff', async () => {
  assert.equal(await use('diff', {}), 'no changes');
  assert.equal(await use('read_file', { path: 'given.txt' }), 'given\n');
  await use('write_file', { path: 'src/new.txt', content: 'né\n' });
  assert.equal(await run('cat new.txt', { cwd: 'src' }), 'né\n');
  assert.equal(await use('list_files', { depth: 2 }), '.env\nconf/\nconf/.env\ngiven.txt\nsrc/\nsrc/new.txt\n');
  assert.match(await use('diff', {}), /\+né/);
  assert.equal(await use('diff', { paths: ['given.txt'] }), 'no changes');
  assert.equal(await run('echo no >&2; exit 3'), 'error: no\n[exit status 3]');
  assert.match(await run('seq 1000000'), /^1\n[^]*bytes left out[^]*\n1000000\n$/);
  assert.equal(fs.existsSync(`${workspace}/src`), false);
});

test('keeps to the policy', async () => {
  assert.match(await use('read_file', { path: '.env' }), /^error: .*Permission denied/);
  assert.match(await use('write_file', { path: '.env', content: '' }), /^error: .*Permission denied/);
  assert.equal(await run('mv conf moved; echo $TOKEN > token'), '');
  const patch = await use('diff', {});
  assert.match(patch, /moved\/.env has changed, but it is hidden[^]*\+\[secret:TOKEN\]/);
  assert.doesNotMatch(patch, /not for the agent|made-up/);
});

test('ends a command that times out or is cancelled', async () => {
  assert.match(await run('sleep 1000', { timeout_seconds: 0.2 }), /status 124: timed out/);
  const stop = new AbortController();
  const cancelled = run('sleep 1000', {}, { signal: stop.signal });
  await eventually(async () => (await run('pgrep -cx sleep')) === '1\n');
  stop.abort();
  await assert.rejects(cancelled);
  await eventually(async () => (await run('pgrep -x sleep')).startsWith('error'));
});

test('cannot approve its own requests', async () => {
  const waiting = () => JSON.parse(place.picket(['approvals', '--json', 'agent']));
  const asked = run('uname');
  const { id } = await eventually(() => waiting()[0]);
  // Even with the program, the id and the state folder's path.
  place.picket(['cp', picket, 'agent:/tmp/picket']);
  assert.match(await run(`PICKET_STATE_DIR=${place.state} /tmp/picket approve agent ${id}`), /^error: .*picket: /);
  assert.equal(waiting().length, 1);
  place.picket(['approve', 'agent', id]);
  assert.equal(await asked, 'Linux\n');
});

test('stops with its client, and leaves its changes for review', async () => {
  await client.close();
  await eventually(() => place.picket(['ls']).includes('stopped'));
  place.picket(['apply', 'agent']);
  assert.equal(fs.readFileSync(`${workspace}/src/new.txt`, 'utf8'), 'né\n');
});
