// A server of a test's own, with a state folder and a port to itself.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import os from 'node:os';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';

export const picket = process.env.PICKET;
export const isRoot = process.getuid() === 0;

export async function eventually(condition, seconds = 60) {
  for (const deadline = Date.now() + 1000 * seconds; ; await sleep(50)) {
    const value = await condition();
    if (value) return value;
    if (Date.now() > deadline) throw new Error(`never came to hold: ${condition}`);
  }
}

export class Server {
  folder = fs.realpathSync(fs.mkdtempSync(`${os.tmpdir()}/serve-`));
  state = `${this.folder}/state`;
  keys = {};
  errors = '';
  port = 0;
  prefix = []; // A command that Picket runs under,
  view = ''; // and where its files are then seen from here.
  #options = [];

  // `config` is the file's content. Without one, the server makes a tenant and a key itself.
  constructor(config) {
    if (!config) return;
    this.#options = ['--config', this.write('serve.json', JSON.stringify(config))];
    this.tenants = Object.keys(config.tenants ?? { default: {} });
  }

  write(name, text) {
    fs.writeFileSync(`${this.folder}/${name}`, text);
    return `${this.folder}/${name}`;
  }

  get environment() {
    return { ...process.env, PICKET_STATE_DIR: this.state };
  }

  store(tenant) {
    return `${this.state}/server/tenants/${tenant}`;
  }

  picket(words, state = this.state) {
    const env = { ...process.env, PICKET_STATE_DIR: state };
    const [program, ...rest] = [...this.prefix, picket, ...words];
    return execFileSync(program, rest, { env, cwd: this.folder, encoding: 'utf8', stdio: 'pipe' });
  }

  serve(...words) {
    return this.picket(['serve', ...this.#options, ...words]).trim();
  }

  async start() {
    for (const tenant of this.tenants ?? []) this.keys[tenant] ??= this.serve('--new-key', tenant);
    const [program, ...words] = [...this.prefix, picket, 'serve', ...this.#options];
    words.push('--listen', `127.0.0.1:${this.port}`);
    this.process = spawn(program, words, { env: this.environment });
    this.process.stderr.on('data', (text) => (this.errors += text));
    for await (const line of createInterface(this.process.stdout)) {
      const [name, value] = line.split('=');
      if (name === 'E2B_API_KEY') this.keys.default = value;
      if (name !== 'E2B_SANDBOX_URL') continue;
      this.url = value;
      this.port = Number(new URL(value).port);
      return this;
    }
    throw new Error(`the server did not start: ${this.errors}`);
  }

  async kill(signal = 'SIGKILL') {
    if (this.process?.kill(signal)) await once(this.process, 'exit');
  }

  // Sandboxes outlive their server.
  async close() {
    await this.kill('SIGTERM');
    for (const tenant of Object.keys(this.keys)) {
      const names = this.stored(tenant);
      if (names.length > 0) this.picket(['rm', '--force', ...names], this.store(tenant));
    }
  }

  stored(tenant, kind = 'sandboxes') {
    const folder = `${this.view}${this.store(tenant)}/${kind}`;
    return fs.existsSync(folder) ? fs.readdirSync(folder).sort() : [];
  }

  // For the SDK.
  as(tenant = 'default') {
    return { apiUrl: this.url, sandboxUrl: this.url, apiKey: this.keys[tenant], retries: 0 };
  }

  api(tenant, method, path, body) {
    const headers = { 'X-API-Key': this.keys[tenant] ?? tenant };
    return fetch(this.url + path, { method, headers, body: body && JSON.stringify(body) });
  }

  // fetch cannot set Host.
  async preview(host, path, { body, ...options } = {}) {
    const headers = { host, ...options.headers };
    const request = http.request(this.url + path, { ...options, headers }).end(body);
    const [response] = await once(request, 'response');
    return { status: response.statusCode, text: (await response.toArray()).join('') };
  }
}

// The host's processes of a sandbox: its monitor and all beneath that.
export function processesOf(server, tenant, id) {
  const { monitor } = JSON.parse(server.picket(['show', '--json', id], server.store(tenant)));
  const family = (pid) => {
    const children = fs.readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').split(' ');
    return [pid, ...children.filter(Boolean).flatMap((child) => family(Number(child)))];
  };
  return family(monitor);
}
