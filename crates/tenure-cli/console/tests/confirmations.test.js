// What happens between the press of a button and its confirmation, and around signing in and out.

import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';

import { launch, openTab } from './support/browser.js';
import { Cluster } from './support/cluster.js';

const SECRET = 'admin-secret-0123456789';
const config = (role) => `
http.token.ops = { role = "${role}", secret = "${SECRET}" }
service.relay = { command = ["sleep", "1000"], prefer = "a" }
`;

let browser, cluster, a;

/** A tab that is signed in, and notes the orders that it sends. */
async function open(t, ...page) {
  const tab = Object.assign(await openTab(browser, a, { refusals: true }), { orders: [] });
  t.after(() => tab.finish());
  tab.on('request', (it) => it.method() === 'POST' && tab.orders.push(it.url()));
  await tab.goto(a.url);
  await tab.getByLabel('Token').fill(SECRET);
  await tab.keyboard.press('Enter');
  await tab.sees('#pulse', 'Live');
  await tab.visit(...page);
  return tab;
}

before(async () => {
  browser = await launch();
  cluster = new Cluster(config('admin'));
  a = await cluster.node('a');
  await cluster.untilRunning('relay', 'a');
  await cluster.node('b');
  await cluster.run(['queue', 'send', 'orders.dead', 'private-body']);
});
after(() => Promise.all([browser?.close(), cluster?.close()]));

test('a handover that names one holder does not stop the next', async (t) => {
  const one = await cluster.contender('etl', 'one');
  for (const label of ['two', 'three']) await cluster.contender('etl', label);
  const tab = await open(t, 'lease', { name: 'etl' });
  await tab.button('Hand over etl').click();
  await tab.sees('dialog', 'one is asked to stop');
  await tab.getByRole('combobox').selectOption({ label: 'three' });
  one.kill('SIGTERM');
  await tab.sees('.facts', 'Holdertwo');
  await tab.button('Hand over').click({ force: true });
  await tab.updated('lease');
  assert.equal((await cluster.json('owner', 'etl')).holder, 'two');
  await tab.sees('dialog [role=alert]', 'has changed');
});

test('a service that has moved meanwhile is not moved again', async (t) => {
  const tab = await open(t, 'services');
  await tab.button('Hand over relay').click();
  await cluster.run(['service', 'move', 'relay']);
  await tab.sees('tr:has(a:text-is("b"))', 'running');
  await tab.button('Hand over').click({ force: true });
  await tab.updated('services');
  assert.deepEqual(tab.orders, []);
  await tab.sees('dialog', 'It stops on a', 'has changed');
});

test('a confirmation waits while its page is not live', async (t) => {
  const tab = await open(t, 'services');
  await tab.button('Restart relay').click();
  await tab.route('**/views/services?*', (route) => route.abort());
  await tab.sees('main.stale');
  await tab.button('Restart').click({ force: true });
  await tab.unroute('**/views/services?*');
  await tab.sees('#pulse', 'Live');
  assert.deepEqual(tab.orders, []);
  await tab.button('Restart').click();
  await tab.sees('#notice', /has restarted|order is stored/);
});

test('a double click confirms nothing, and a confirmation does not outlast its page', async (t) => {
  const tab = await open(t, 'nodes');
  await tab.button('Drain a').click();
  const { x, y } = await tab.button('Drain').boundingBox();
  await tab.mouse.move(x + 5, y + 5);
  await tab.mouse.down({ clickCount: 2 });
  await tab.mouse.up({ clickCount: 2 });
  await tab.updated('nodes');
  assert.deepEqual(tab.orders, []);
  await tab.goBack();
  await tab.sees('h1', 'Overview');
  assert.equal(await tab.locator('dialog[open]').count(), 0);
});

test('signing out needs no answer from the node, and a token is not called wrong before one', async (t) => {
  const tab = await open(t, 'queue', { name: '/queue/orders.dead' });
  await tab.sees('summary', 'private-body');
  const held = [];
  await tab.route('**/views/**', (route) => held.push(route));
  await tab.button('Sign out').click();
  assert.doesNotMatch(await tab.innerText('body'), /private-body/);
  await tab.getByLabel('Token').fill(SECRET);
  await tab.keyboard.press('Enter');
  await tab.sees('button', 'Signing in');
  assert.equal(await tab.getByText('does not accept').count(), 0);
  await tab.sees('[role=alert]', 'did not answer');
  await tab.unroute('**/views/**');
  await tab.sees('summary', 'private-body');
});

test('a token that is made read-only loses the bodies, and one that is withdrawn its confirmation', async (t) => {
  const reload = (text) => {
    cluster.write('node.toml', `store = "sqlite:cluster.db"\n${text}`);
    a.kill('SIGHUP');
  };
  const tab = await open(t, 'queue', { name: '/queue/orders.dead' });
  await tab.button('Redrive orders.dead').click();
  reload(config('read-only'));
  await tab.sees('header', 'Read-only');
  await tab.updated('queue');
  assert.doesNotMatch(await tab.innerText('body'), /private-body/);
  reload(config('admin').replace(SECRET, 'rotated-secret-0123456789'));
  await tab.sees('h1', 'Sign in');
  assert.doesNotMatch(await tab.textContent('body'), /orders/);
});
