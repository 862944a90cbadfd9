// A console that stays open while its cluster fails.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { after, before, describe, test } from 'node:test';

import { launch, openTab } from './support/browser.js';
import { Cluster } from './support/cluster.js';

const RELAY = 'service.relay = { command = ["sleep", "1000"], prefer = "a" }';

let browser;

before(async () => (browser = await launch()));
after(() => browser?.close());

function clusterFor(t, config) {
  const cluster = new Cluster(config);
  t.after(() => cluster.close());
  return cluster;
}

describe('live', { concurrency: true }, () => {
  test('a failover shows without a reload, and the dead node’s console points to another', async (t) => {
    const cluster = clusterFor(t, RELAY);
    const a = await cluster.node('a', { ttl: '20s' });
    await cluster.untilRunning('relay', 'a');
    const b = await cluster.node('b');
    const [there, here] = [await openTab(browser, a, { refusals: true }), await openTab(browser, b)];
    const hasPeer = there.waitForResponse(async (it) => it.url().includes('/session') && (await it.json()).peers.length > 0);
    await Promise.all([there.visit('services'), here.visit('overview')]);
    await here.sees('.verdict', 'All is well', 'Node a coordinates');
    await hasPeer;

    a.kill('SIGKILL');
    await here.sees('.verdict', 'Node a is down', 'Node b coordinates');
    await here.sees('.hosts li:has(h3 a:text-is("b"))', 'relay', 'default');
    for (const [name, why] of [['relay', 'a is down'], ['tenure/coordinator', 'node a is down'], ['tenure/queues/group/default', 'a let go or failed']]) {
      await here.visit('lease', { name });
      await here.sees('[aria-label=Timeline] tbody tr:first-child', /^bnow/, why);
      assert.deepEqual(await here.locator('.lane-name').allInnerTexts(), ['a', 'b']);
    }

    const banner = await there.sees('[role=alert]', 'Node a does not answer', /as of \d\d:\d\d:\d\d/);
    assert.equal(await banner.getByRole('link').getAttribute('href'), `${b.url}/#/services?`);
    await there.sees('main.stale tr', 'relay');
    await cluster.node('a', { port: a.port });
    await there.sees('main:not(.stale) tr', 'relay', 'a is down');
    await Promise.all([there.finish(), here.finish()]);
  });

  test('a lease’s timeline tells a death from a silence', async (t) => {
    const cluster = clusterFor(t);
    const tab = await openTab(browser, await cluster.node('n'));
    const term = (...texts) => tab.sees('[aria-label=Timeline] tbody tr:first-child', ...texts);
    const one = await cluster.contender('etl', 'one');
    await tab.visit('lease', { name: 'etl' });
    await term('one', 'it was free');
    const two = await cluster.contender('etl', 'two', '3s');
    one.kill('SIGKILL');
    await term(/^twonow/, 'one let go or failed');
    await cluster.contender('etl', 'three', '3s');
    two.kill('SIGSTOP');
    await term(/^threenow/, 'two fell silent');

    cluster.start('elect', 'db', '--id', 'primary');
    await tab.visit('lease', { name: 'db' });
    await term(/^primarynow/, 'it was free');

    const nightly = await cluster.contender('nightly', 'monday');
    await tab.visit('lease', { name: 'nightly' });
    await term(/^mondaynow/);
    nightly.kill('SIGTERM');
    await once(nightly, 'exit');
    await cluster.contender('nightly', 'tuesday');
    await term(/^tuesdaynow/, 'it was free');
    await tab.sees('[aria-label=Timeline] tbody tr:last-child', /^monday/, 'not on record');
    await tab.finish();
  });

  test('a node that is cut off from its store says so, and takes no orders', async (t) => {
    const cluster = clusterFor(t, RELAY);
    const tab = await openTab(browser, await cluster.node('a', { ttl: '3s' }), { refusals: true });
    await tab.visit('overview');
    await tab.sees('.verdict', 'All is well');
    const unlock = await cluster.lockStore();
    await tab.sees('[role=alert]', 'Node a is cut off from the store');
    await tab.sees('#pulse', 'Cut off');
    await tab.sees('main.stale .verdict', 'not known');
    assert.match(await tab.title(), /^Cut off/);
    await tab.visit('services');
    await tab.button('Stop relay').click({ force: true });
    await tab.sees('#notice', 'Orders wait');
    assert.equal(await tab.locator('dialog[open]').count(), 0);
    unlock();
    await tab.sees('main:not(.stale) tr', 'relay', 'running');
    assert.equal(await tab.locator('[role=alert]').count(), 0);
    await tab.finish();
  });

  test('a frozen node’s last answer is not shown as live', async (t) => {
    const node = await clusterFor(t).node('a');
    const tab = await openTab(browser, node, { refusals: true });
    await tab.visit('nodes');
    await tab.sees('#pulse', 'Live');
    node.kill('SIGSTOP');
    await tab.sees('[role=alert]', 'Node a does not answer');
    await tab.sees('main.stale');
    node.kill('SIGCONT');
    await tab.sees('#pulse', 'Live');
    await tab.finish();
  });

  test('a reading that hangs is not live, and an order without an answer is in doubt', async (t) => {
    const tab = await openTab(browser, await clusterFor(t).node('a'), { refusals: true });
    await tab.visit('nodes');
    await tab.route('**/nodes/drain', (route) => route.abort());
    await (await tab.sees('main:not(.stale) button', 'Drain')).click();
    await tab.button('Drain').click();
    await tab.sees('dialog [role=alert]', 'may have been carried out');
    const held = [];
    await tab.route('**/views/nodes?*', (route) => held.push(route));
    await tab.sees('.banner', 'slow to answer', /as of \d\d:/);
    await tab.sees('main.stale');
    await held.at(-1).continue();
    await tab.sees('#pulse', 'Live');
    await tab.finish();
  });

  test('an empty cluster says how to fill each page', async (t) => {
    const tab = await openTab(browser, await clusterFor(t).node('a'));
    for (const [page, advice] of [['services', '[service.relay]'], ['jobs', '--crontab'], ['queues', 'tenure queue send']]) {
      await tab.visit(page);
      await tab.sees('.empty', `No ${page} yet`, advice);
    }
    await tab.finish();
  });
});
