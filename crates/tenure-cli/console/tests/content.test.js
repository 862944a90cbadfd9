// What users put in a cluster: text that looks like markup, and very many rows.

import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';

import { launch, openTab, PHONE } from './support/browser.js';
import { Cluster } from './support/cluster.js';
import { makeDeadLetters } from './support/letters.js';

const MARKUP = '<img src=x onerror=alert(1)><script>alert(2)</script>';
const NAME = `${MARKUP}"&amp;?a=b#/../%41+${'w'.repeat(100)}`;
// A queue's name can have no `>`.
const QUEUE = `<img src=x onerror=alert(3) &?#%41${'w'.repeat(100)}`;

let browser;

before(async () => (browser = await launch()));
after(() => browser?.close());

test('names, output and bodies stay text, and fit a phone', async (t) => {
  const quoted = JSON.stringify(NAME);
  const cluster = new Cluster(
    `cluster = ${quoted}\nlabels.${quoted} = ${quoted}\nqueues.default.delivery_limit = 1\nservice.${quoted}.command = ["sleep", "1000"]`,
    `MAILTO=""\n# tenure: name='${NAME}'\n0 0 30 2 * printf '${MARKUP}\\033[2J\\342\\200\\256end'\n`);
  t.after(() => cluster.close());
  const node = await cluster.node(NAME);
  await cluster.contender(`lease ${NAME}`, NAME);
  await cluster.untilScheduled();
  await cluster.run(['cron', 'run', NAME, '--wait']);
  await makeDeadLetters(cluster, QUEUE, [MARKUP], [`note=${MARKUP}`]);

  const tab = await openTab(browser, node, PHONE);
  async function check(selector, text) {
    const found = await tab.sees(selector, text);
    assert.equal(await tab.locator('body :is(img[src=x], script)').count(), 0);
    assert.equal(await tab.evaluate(() => document.documentElement.scrollWidth), PHONE.viewport.width, tab.url());
    return found;
  }
  for (const [page, name] of [['overview', NAME], ['events', NAME]]) {
    await tab.visit(page);
    await check('main', name);
  }
  for (const [page, name] of [['nodes', NAME], ['services', NAME], ['leases', `lease ${NAME}`], ['queues', QUEUE], ['jobs', NAME]]) {
    await tab.visit(page);
    await (await check('td.main a', name)).click();
    await check('.facts', /./);
    assert.equal(await tab.textContent('h1'), name);
    if (page !== 'queues') continue;
    await (await check('summary', MARKUP)).click();
    await check('.headers', `note${MARKUP}`);
    await check('.verbatim', MARKUP);
  }
  await tab.click('td.main a');
  assert.equal(await (await check('.verbatim', MARKUP)).textContent(), `${MARKUP}\\u{1b}[2J\\u{202e}end`);
  await tab.button(`Pause ${NAME}`).click();
  await check('dialog h2', NAME);
  await tab.button('Pause').click();
  await check('#notice', NAME);
  await tab.finish();
});

test('names that differ only in what cannot be seen look different', async (t) => {
  const names = { ' ': '\\u{20}', relay: 'relay', 'relay\n': 'relay\\u{a}', 'relay ': 'relay\\u{20}', 're\u200blay': 're\\u{200b}lay' };
  const cluster = new Cluster(Object.keys(names).map((it) => `service.${JSON.stringify(it)}.command = ["sleep", "1000"]\n`).join(''));
  t.after(() => cluster.close());
  const tab = await openTab(browser, await cluster.node('a'));
  await tab.visit('services');
  await tab.sees('.tally', '5 in all');
  assert.deepEqual(await tab.locator('td.main').allInnerTexts(), Object.values(names));
  await tab.getByRole('link', { name: names['relay '] }).click();
  await tab.sees('h1', names['relay ']);
  await tab.sees('.facts', 'Policy');
  await tab.button(`Stop ${names['relay ']}`).click();
  await tab.sees('dialog h2', names['relay ']);
  await tab.finish();
});

test('a local job has a row, a strip and runs for each node', async (t) => {
  const cluster = new Cluster('', 'MAILTO=""\n# tenure: name=probe local\n@reboot echo "on $TENURE_NODE"; test $TENURE_NODE = a\n');
  t.after(() => cluster.close());
  const tab = await openTab(browser, await cluster.node('a'));
  await cluster.node('b');
  await tab.visit('jobs');
  await tab.sees('tr:has(a:text-is("a")):has(.strip a.good:only-child)', 'probe', 'local');
  await tab.click('tr:has(a:text-is("b")) .strip a.bad:only-child');
  await tab.sees('.attempt .verbatim', 'on b');
  await tab.sees('tbody tr', 'succeeded', 'on a');
  await tab.finish();
});

test('10,000 jobs and 10,000 dead letters are searched and paged by the node', async (t) => {
  const numbers = Array.from({ length: 10_000 }, (_, index) => String(index).padStart(4, '0'));
  const cluster = new Cluster('', numbers.map((it) => `# tenure: name=row-${it}\n0 0 1 * * true\n`).join(''));
  t.after(() => cluster.close());
  const tab = await openTab(browser, await cluster.node('a'));
  await cluster.run(['queue', 'send', 'orders.dead'], numbers.map((it) => `row-${it}\n`).join(''));
  const sizes = [];
  tab.on('response', (it) => sizes.push(Number(it.headers()['content-length'])));

  for (const [page, row] of [[['jobs'], 'tbody tr'], [['queue', { name: '/queue/orders.dead' }], '.letters li']]) {
    await tab.visit(...page);
    await tab.sees('.tally', '1–25 of 10,000');
    await tab.button('Next').click();
    await tab.sees(`${row}:first-child`, 'row-0025');
    await tab.getByRole('spinbutton').fill('999');
    await tab.keyboard.press('Enter');
    await tab.sees(`${row}:last-child`, 'row-9999');
    assert.equal(await tab.locator(row).count(), 25);
    await tab.getByRole('spinbutton').fill('777');
    await tab.keyboard.press('Enter');
    assert.equal(await tab.getByRole('spinbutton').inputValue(), '400');
    await tab.getByRole('searchbox').fill('ROW-73');
    await tab.sees('.tally', '1–25 of 100 found in 10,000');
    await tab.sees(`${row}:first-child`, 'row-7300');
  }
  await tab.reload();
  await tab.sees('.tally', '100 found');
  await tab.getByRole('searchbox').fill('row-73 none');
  await tab.sees('.empty', 'No dead letters match');
  assert.ok(Math.max(...sizes) < 20_000, `an answer had ${Math.max(...sizes)} bytes`);
  await tab.finish();
});
