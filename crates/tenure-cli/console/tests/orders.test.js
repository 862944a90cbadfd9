// Signing in, and every order: who may give it, that it asks first, and that it takes effect.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { after, before, test } from 'node:test';

import { launch, openTab } from './support/browser.js';
import { Cluster, until } from './support/cluster.js';
import { makeDeadLetters } from './support/letters.js';

const [ADMIN, VIEWER] = ['admin-secret-0123456789', 'viewer-secret-0123456789'];
const CONFIG = `
http.token.ops = { role = "admin", secret = "${ADMIN}" }
http.token.desk = { role = "read-only", file = "desk.token" }
queues.default.delivery_limit = 1
service.relay = { command = ["sleep", "1000"], prefer = "a" }
`;

let browser, cluster, a, admin;

async function signIn(token) {
  const tab = await openTab(browser, a, { refusals: true });
  await tab.goto(a.url);
  await tab.getByLabel('Token').fill(token);
  await tab.keyboard.press('Enter');
  return tab;
}

/** Presses a button, and confirms. */
async function order(verb, subject, notice, choice) {
  await (await admin.sees(`button[aria-label="${verb} ${subject}"]:not([aria-disabled])`)).click();
  await admin.sees('dialog[open] h2', subject);
  if (choice) await admin.getByRole('combobox').selectOption({ label: choice });
  await admin.button(verb).click();
  await admin.sees('#notice', notice);
}

before(async () => {
  browser = await launch();
  cluster = new Cluster(CONFIG, '# tenure: name=report\n0 0 30 2 * sleep 1000\n');
  cluster.write('desk.token', VIEWER);
  a = await cluster.node('a');
  await cluster.untilRunning('relay', 'a');
  await cluster.node('b');
  for (const label of ['one', 'two', 'three']) await cluster.contender('etl', label);
  await makeDeadLetters(cluster, 'orders', ['private-body'], ['card=private-header']);
  await cluster.untilScheduled();
  admin = await signIn(ADMIN);
  await admin.sees('#pulse', 'Live');
});
after(() => Promise.all([browser?.close(), cluster?.close()]));

test('a wrong token shows nothing', async () => {
  const tab = await signIn('wrong-secret-0123456789');
  await tab.sees('[role=alert]', 'does not accept that token');
  assert.equal(await tab.locator('nav').count(), 0);
  assert.equal((await fetch(`${a.url}/console/views/overview`)).status, 401);
  await tab.finish();
});

test('a viewer gets no button and no message’s content, and the node refuses its orders', async () => {
  const tab = await signIn(VIEWER);
  await tab.sees('header', 'Read-only');
  for (const page of [['nodes'], ['services'], ['leases'], ['jobs'], ['queues'], ['node', { name: 'a' }], ['service', { name: 'relay' }],
    ['lease', { name: 'etl' }], ['job', { name: 'report' }], ['queue', { name: '/queue/orders' }]]) {
    await tab.visit(...page);
    assert.equal(await tab.locator('main button').count(), 0, page[0]);
  }
  await tab.sees('.letters li', '1 delivery failed');
  const headers = { authorization: `Bearer ${VIEWER}`, 'content-type': 'application/json' };
  const letters = async (search) => (await fetch(`${a.url}/console/views/letters?name=/queue/orders&search=${search}`, { headers })).text();
  assert.doesNotMatch(await letters(''), /private/);
  assert.match(await letters('private'), /"matching":0/);
  const body = JSON.stringify({ destination: '/queue/orders' });
  assert.equal((await fetch(`${a.url}/api/v1/queues/redrive`, { method: 'POST', headers, body })).status, 403);

  cluster.write('desk.token', 'rotated-secret-0123456789');
  a.kill('SIGHUP');
  await tab.sees('h1', 'Sign in');
  await tab.finish();
});

test('a cancelled confirmation gives no order', async () => {
  await admin.visit('nodes');
  const posts = [];
  admin.on('request', (it) => it.method() === 'POST' && posts.push(it.url()));
  await admin.button('Drain b').click();
  await admin.button('Cancel').click();
  await admin.updated('nodes');
  assert.deepEqual(posts, []);
});

test('a node is drained and resumed', async () => {
  await admin.visit('nodes');
  await order('Drain', 'b', /is drained|order is stored/);
  await admin.sees('tr', /^bdrained/);
  assert.equal((await cluster.json('status')).nodes[1].drained, true);
  await order('Resume', 'b', /is no longer drained|order is stored/);
  await admin.sees('tr', /^bactive/);
  assert.match(await cluster.run(['events']), /ops@127.0.0.1 asked to drain node b/);
});

test('a service is handed over, restarted, stopped and started', async () => {
  await admin.visit('service', { name: 'relay' });
  await order('Hand over', 'relay', /has moved|order is stored/, 'b');
  await admin.sees('[aria-label=Timeline] tr', /^bnow/, 'an operator moved it');
  const { token } = await cluster.json('owner', 'relay');
  await order('Restart', 'relay', /has restarted|order is stored/);
  await until('it has a new token', async () => (await cluster.json('service', 'list'))[0].token > token);
  await order('Stop', 'relay', /has stopped|order is stored/);
  await admin.sees('.heading .badge', 'stopped');
  await order('Start', 'relay', /is running|order is stored/);
  await admin.sees('.heading .badge', 'running');
});

test('a lease goes to the chosen standby, and a refusal is shown', async () => {
  await admin.visit('leases');
  await order('Hand over', 'etl', "'etl' has moved to three", 'three');
  assert.equal((await cluster.json('owner', 'etl')).holder, 'three');
  await admin.visit('lease', { name: 'etl' });
  await admin.sees('[aria-label=Timeline] tr', /^threenow/, "ops@127.0.0.1 asked to hand over 'etl'");
  await admin.visit('leases');

  const four = await cluster.contender('etl', 'four');
  await admin.sees('tr', 'etl', 'four');
  await admin.button('Hand over etl').click();
  await admin.getByRole('combobox').selectOption({ label: 'four' });
  four.kill('SIGTERM');
  await once(four, 'exit');
  await admin.button('Hand over').click();
  await admin.sees('dialog [role=alert]', /standby|standing/);
  await admin.button('Close').click();
  assert.equal((await cluster.json('owner', 'etl')).holder, 'three');
});

test('the coordinator’s timeline names the drain that moved it', async () => {
  await admin.visit('node', { name: 'a' });
  await order('Drain', 'a', /is drained|order is stored/);
  await admin.visit('lease', { name: 'tenure/coordinator' });
  await admin.sees('[aria-label=Timeline] tr', /^bnow/, 'ops@127.0.0.1 asked to drain node a');
  await cluster.run(['node', 'resume', 'a']);
});

test('a job is run once, stopped, paused and resumed', async () => {
  await admin.visit('job', { name: 'report' });
  await admin.button('Run now report').click();
  await admin.button('Run now').evaluate((it) => [it.click(), it.click()]);
  await admin.sees('tr', 'by hand', 'running');
  await order('Stop runs', 'report', 'one run');
  await admin.sees('tr', 'by hand', 'cancelled');
  assert.equal((await cluster.json('cron', 'runs')).length, 1);
  await order('Pause', 'report', 'is paused');
  assert.equal((await cluster.json('cron', 'list')).jobs[0].paused, true);
  await order('Resume', 'report', 'is resumed');
  assert.equal((await cluster.json('cron', 'list')).jobs[0].paused, false);
});

test('dead letters are redriven', async () => {
  await admin.visit('queue', { name: '/queue/orders' });
  await admin.sees('summary', 'private-body');
  await order('Redrive', 'orders', 'Moved 1 message back');
  await admin.sees('.empty', 'No dead letters');
  assert.equal(await cluster.run(['queue', 'receive', 'orders', '--count', '1']), 'private-body\n');
});

test('signing out forgets the token', async () => {
  await admin.button('Sign out').click();
  await admin.sees('h1', 'Sign in');
  assert.equal(await admin.evaluate(() => sessionStorage.length + localStorage.length + document.cookie.length), 0);
  await admin.finish();
});

test('without tokens, another site can link to the console, and neither frame it nor give orders', async (t) => {
  const open = new Cluster('stomp.user.app = { password = "stomp-secret-0123456789", send = ["*"] }');
  const site = createServer((_, response) => response.setHeader('content-type', 'text/html').end(`<a href="${node.url}/">go</a>`));
  t.after(() => Promise.all([open.close(), site.close()]));
  const node = await open.node('a');
  await open.run(['queue', 'send', 'orders.dead', 'private-body']);
  await once(site.listen(0, '127.0.0.1'), 'listening');
  const page = await browser.newPage();
  await page.goto(`http://localhost:${site.address().port}`);
  const refused = page.waitForResponse(`${node.url}/api/v1/nodes/drain`);
  await page.evaluate(async (url) => {
    const frame = Object.assign(document.createElement('iframe'), { src: url });
    await new Promise((loaded) => document.body.append(Object.assign(frame, { onload: loaded })));
    await fetch(`${url}/api/v1/nodes/drain`, { method: 'POST', mode: 'no-cors', body: '{"node":"a"}' }).catch(() => {});
  }, node.url);
  assert.equal((await refused).status(), 403);
  assert.match(page.frames()[1].url(), /^chrome-error:/);
  await page.getByRole('link').click();
  await page.getByRole('link', { name: 'dead letter' }).click();
  // Its clients must log in, so an open port does not show what they sent.
  await page.getByText('shown only with an admin’s token').waitFor();
  assert.doesNotMatch(await page.content(), /private-body/);
  await page.close();
});
