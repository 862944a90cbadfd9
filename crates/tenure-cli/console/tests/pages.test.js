// What every page shows, on any screen and by keyboard.

import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';

import { launch, openTab, PHONE } from './support/browser.js';
import { PAGES, showcase } from './support/showcase.js';

let browser, cluster, c;

before(async () => {
  browser = await launch();
  ({ cluster, c } = await showcase());
});
after(() => Promise.all([browser?.close(), cluster?.close()]));

test('the overview says what needs a look, who coordinates and what runs where', async () => {
  const tab = await openTab(browser, c);
  await tab.visit('overview');
  const { coordinator, services } = await cluster.json('status');
  await tab.sees('#coordinator', `Node ${coordinator} coordinates.`);
  for (const { name, node } of services) await tab.sees(`.hosts li:has(h3:has-text("${node}"))`, name);
  await tab.sees('.tile', 'Nodes3 of 3up');
  await tab.sees('#pulse', 'Live');
  await (await tab.sees('.concerns a', 'Queue orders has 3 dead letters')).click();
  await tab.sees('h1', 'orders');
  await tab.finish();
});

test('nodes, services, leases and events', async () => {
  const tab = await openTab(browser, c);
  await tab.visit('nodes');
  await tab.sees('tr', 'ams-3', 'active', 'zone=eu-west', String(c.port));
  await tab.getByRole('link', { name: 'ams-1', exact: true }).click();
  await tab.sees('.events li', 'node ams-1 joined');
  await tab.sees('tr', 'mailer', 'running', 'the preferred candidate');
  await tab.visit('services');
  await tab.getByRole('link', { name: 'mailer' }).click();
  await tab.sees('[aria-label=Timeline] tr', 'ams-1', 'now', 'the preferred candidate');
  await tab.visit('leases');
  await tab.sees('tr', /migrations.*held.*web-1.*web-2/, String((await cluster.json('owner', 'migrations')).token));
  assert.equal(await tab.getByText('tenure/node/').count(), 0);
  await tab.getByRole('searchbox').fill('tenure/node/');
  await tab.sees('.tally', '3 found');
  await tab.visit('lease', { name: 'migrations' });
  await tab.sees('[aria-label=Standbys] tr', 'web-2');
  await tab.sees('[aria-label=Timeline] tr', 'web-1', 'it was free');
  await tab.visit('events');
  await tab.sees('.events li', "asked to run the job 'backup'");
  await tab.finish();
});

test('a mark in the strip leads to the output of each attempt', async () => {
  await cluster.run(['cron', 'run', 'invoices']);
  const tab = await openTab(browser, c);
  await tab.visit('jobs');
  await tab.sees('tr:has(.strip a.good)', 'backup', '30 2 30 2 *');
  await tab.locator('tr', { hasText: 'invoices' }).locator('.strip a.bad').click();
  await tab.sees('.attempt', 'failed', /Exit status2/, 'attempt 2: the ledger is locked');
  await tab.sees('.attempt', 'attempt 1: the ledger is locked');
  await tab.sees('tr', 'by hand', 'attempt 2');
  await tab.finish();
});

test('a queue has charts of its depth and rates, and its dead letters', async () => {
  const tab = await openTab(browser, c);
  await tab.visit('queues');
  await tab.sees('tr', '/topic/prices', 'audit');
  await tab.sees('tr', 'receipts@billing');
  assert.equal(await tab.getByText('orders.dead').count(), 0);
  await tab.getByRole('link', { name: 'orders' }).click();
  await tab.sees('.legend', /^Messages 2$/);
  await cluster.run(['queue', 'send', 'orders'], 'more\n'.repeat(50));
  await tab.sees('.legend', /^Messages 52$/);
  await tab.sees('[aria-label=Depth] .scale', '60300');
  // Both lines have been off the floor, which is at 100.
  const heights = async (title) => (await tab.getAttribute(`[aria-label="${title}"] .busy .line`, 'd')).match(/(?<=,)[\d.]+/g).map(Number);
  assert.equal((await heights('Depth')).at(-1), 13.33);
  assert.ok(Math.min(...await heights('Messages a second')) < 100);
  await (await tab.sees('summary', '"order":1041', '1 delivery failed')).click();
  await tab.sees('details[open]', 'original-destination/queue/orders', '{"order":1041,"sku":"A-17"}');
  await tab.sees('summary', 'ff fe');
  await tab.finish();
});

test('what does not exist is said not to', async () => {
  const tab = await openTab(browser, c, { refusals: true });
  for (const [page, name] of [['node', 'x'], ['job', 'x'], ['queue', '/queue/x'], ['queue', 'x']]) {
    await tab.visit(page, { name });
    await tab.sees('.empty', 'Not found');
    await tab.sees('#pulse', 'Live');
  }
  await tab.visit('service', { name: 'x' });
  await tab.sees('.callout', 'No service has this name');
  await tab.visit('jobs', { page: 'x' });
  await tab.sees('tr', 'backup');
  await tab.visit('constructor');
  await tab.sees('h1', 'No such page');
  await tab.finish();
});

test('no page scrolls sideways on a phone, or on the narrowest screen that has tables', async () => {
  const tab = await openTab(browser, c, PHONE);
  for (const page of PAGES) {
    await tab.visit(...page);
    for (const width of [1100, PHONE.viewport.width]) {
      await tab.setViewportSize({ ...PHONE.viewport, width });
      assert.equal(await tab.evaluate(() => document.documentElement.scrollWidth), width, page[0]);
    }
  }
  await tab.finish();
});

test('it is light or dark as the system is, until it is switched', async () => {
  const tab = await openTab(browser, c, { colorScheme: 'dark' });
  const isDark = () => tab.evaluate(() => {
    const red = (element, property) => Number(getComputedStyle(element)[property].match(/\d+/)[0]);
    const [paper, ink] = [red(document.querySelector('.card'), 'backgroundColor'), red(document.body, 'color')];
    return Math.abs(paper - ink) < 150 ? 'illegible' : paper < ink;
  });
  await tab.visit('nodes');
  assert.equal(await isDark(), true);
  await tab.button('Switch between light and dark').click();
  await tab.reload();
  await tab.sees('table');
  assert.equal(await isDark(), false);
  await tab.button('Switch between light and dark').click();
  assert.equal(await isDark(), true);
  await tab.emulateMedia({ colorScheme: 'light' });
  assert.equal(await isDark(), false);
  await tab.finish();
});

test('the keyboard alone finds a job and pauses it', async () => {
  const tab = await openTab(browser, c);
  const focused = () => tab.evaluate(() => document.activeElement.ariaLabel ?? document.activeElement.textContent);
  async function tabTo(name) {
    for (let step = 0; await focused() !== name; step += 1) {
      assert.ok(step < 20, `Tab does not reach ${name}`);
      await tab.keyboard.press('Tab');
    }
    assert.equal(await tab.evaluate(() => getComputedStyle(document.activeElement).outlineStyle), 'solid');
  }
  await tab.visit('overview');
  await tabTo('Jobs');
  await tab.keyboard.press('Enter');
  await tab.sees('h1:focus', 'Jobs');
  await tab.sees('table');
  await tab.keyboard.type('/back');
  await tab.sees('.tally', '1 found in 3');
  await tabTo('Pause backup');
  await tab.keyboard.press('Enter');
  assert.equal(await focused(), 'Cancel');
  await tab.keyboard.press('Escape');
  assert.equal(await focused(), 'Pause backup');
  await tab.keyboard.press('Enter');
  await tabTo('Pause');
  await tab.keyboard.press('Enter');
  await tab.sees('tr', 'backup', 'paused');
  assert.equal(await focused(), 'Resume backup');
  await tab.finish();
});

test('updates leave alone the focus, a selection, the scroll position and a confirmation', async () => {
  const tab = await openTab(browser, c, { viewport: { width: 1280, height: 400 } });
  await tab.visit('job', { name: 'sync-stock' });
  await tab.getByRole('searchbox').pressSequentially('synced');
  await tab.keyboard.press('ArrowLeft');
  const rowsBefore = await (await tab.sees('.tally')).innerText();
  await tab.locator('.tally', { hasNotText: rowsBefore }).waitFor();
  await tab.updated('job');
  await tab.keyboard.type('-');
  assert.equal(await tab.getByRole('searchbox').inputValue(), 'synce-d');

  await tab.visit('events');
  const line = await tab.sees('.events span', "asked to run the job 'backup'");
  await line.evaluate((it) => {
    scrollTo(0, 300);
    getSelection().selectAllChildren(it);
  });
  const { y } = await line.boundingBox();
  await cluster.run(['cron', 'pause', 'invoices']);
  await tab.sees('.events li', "pause the job 'invoices'");
  assert.match(await tab.evaluate(() => String(getSelection())), /asked to run the job 'backup'$/);
  assert.ok(await tab.evaluate(() => scrollY) >= 300);
  assert.ok(Math.abs((await line.boundingBox()).y - y) < 40);

  await tab.visit('service', { name: 'mailer' });
  await tab.button('Hand over mailer').click();
  await tab.getByRole('combobox').selectOption({ label: 'ams-3' });
  await cluster.run(['service', 'restart', 'mailer']);
  await tab.sees('.events li', "asked to restart 'mailer'");
  assert.equal(await tab.locator('dialog[open] option:checked').innerText(), 'ams-3');
  await tab.finish();
});
