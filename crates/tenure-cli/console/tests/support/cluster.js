// Real processes of the binary in $TENURE, on a SQLite store in a folder of their own.

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';

export const PATIENCE = 60_000;

/** Asks until the answer is truthy, and returns it. */
export async function until(what, ask) {
  const deadline = Date.now() + PATIENCE;
  for (;;) {
    const answer = await ask();
    if (answer) return answer;
    assert.ok(Date.now() < deadline, `gave up waiting until ${what}`);
    await sleep(100);
  }
}

export class Cluster {
  #folder = mkdtempSync(join(tmpdir(), 'tenure-console-'));
  #children = [];

  constructor(config = '', crontab = null) {
    assert.ok(process.env.TENURE, 'set TENURE to the path of the binary');
    if (crontab !== null) this.write('jobs.cron', crontab);
    const cron = crontab === null ? '' : 'cron.crontabs = ["jobs.cron"]\n';
    this.write('node.toml', `store = "sqlite:cluster.db"\n${cron}${config}`);
  }

  write(name, content) {
    writeFileSync(join(this.#folder, name), content, { mode: 0o600 });
  }

  #spawn(program, args) {
    const env = { PATH: process.env.PATH, HOME: this.#folder, TENURE_CONFIG: join(this.#folder, 'node.toml'), TENURE_ID: 'desk' };
    const child = spawn(program, args, { cwd: this.#folder, env });
    child.log = '';
    child.stderr.on('data', (more) => (child.log += more));
    this.#children.push(child);
    return child;
  }

  /** Starts a command that stays. */
  start(...args) {
    const child = this.#spawn(process.env.TENURE, args);
    child.stdout.resume();
    return child;
  }

  /** Runs a command to its end, and returns what it printed. */
  async run(args, input = '') {
    const child = this.#spawn(process.env.TENURE, args);
    child.stdin.end(input);
    const [printed, [status]] = await Promise.all([text(child.stdout), once(child, 'close')]);
    assert.equal(status, 0, child.log);
    return printed;
  }

  async json(...args) {
    return JSON.parse(await this.run(['--json', ...args]));
  }

  /** Starts a node, and returns it once it has joined. */
  async node(label, { ttl = '60s', port = 0 } = {}) {
    const child = this.start('serve', '--id', label, '--ttl', ttl, '--http', String(port), '--stomp', '0');
    const [, address] = await until(`node ${label} has joined`, () => {
      assert.equal(child.exitCode, null, child.log);
      return child.log.includes(' joined') && /listening for HTTP at (\S+)/.exec(child.log);
    });
    return Object.assign(child, { url: `http://${address}`, port: Number(address.split(':')[1]) });
  }

  /** Starts `tenure run`, and returns it once it leads or stands by. */
  async contender(lease, label, ttl = '60s') {
    const child = this.start('run', lease, '--id', label, '--ttl', ttl, '--', 'sleep', '1000');
    await until(`${label} has asked for ${lease}`, () => /leading|waiting/.test(child.log));
    return child;
  }

  async untilScheduled() {
    await until('the crontab is in force', async () => (await this.json('cron', 'list')).jobs.some((job) => job.node));
  }

  async untilRunning(service, node) {
    await until(`${service} runs on ${node}`, async () =>
      (await this.json('service', 'list')).some((it) => it.name === service && it.state === 'running' && it.node === node));
  }

  /** Keeps everybody from writing to the store, until the result is called. */
  async lockStore() {
    const script = 'import sqlite3, sys; db = sqlite3.connect("cluster.db", 60); db.execute("BEGIN IMMEDIATE"); print(flush=True); sys.stdin.read()';
    const child = this.#spawn('python3', ['-c', script]);
    await once(child.stdout, 'data');
    return () => child.stdin.end();
  }

  /** The guards of what is killed here end their commands, and keep the pipes open until they have. */
  async close() {
    const open = this.#children.filter((child) => !child.stderr.closed);
    const closed = open.map((child) => once(child.stderr, 'close'));
    open.forEach((child) => child.kill('SIGKILL'));
    await Promise.all(closed);
    rmSync(this.#folder, { recursive: true, maxRetries: 5 });
  }
}
