// Chromium, with tabs that note whatever a page must never do.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';

import { chromium } from 'playwright-core';

import { PATIENCE } from './cluster.js';

export const PHONE = { viewport: { width: 360, height: 740 }, isMobile: true, hasTouch: true };

export function launch() {
  const executablePath = execFileSync('sh', ['-c', 'command -v chromium || command -v chromium-browser'], { encoding: 'utf8' }).trim();
  return chromium.launch({ executablePath, args: ['--disable-gpu', '--disable-quic'] });
}

/**
 * Opens a node's console. `tab.finish()` fails after an error in the browser's own console, a
 * request to another origin, or a script's dialog. With `refusals`, requests may fail.
 */
export async function openTab(browser, node, { refusals = false, ...options } = {}) {
  const context = await browser.newContext({ viewport: { width: 1280, height: 800 }, locale: 'en-GB', timezoneId: 'UTC', ...options });
  context.setDefaultTimeout(PATIENCE);
  const [page, faults] = [await context.newPage(), []];
  page.on('pageerror', (error) => faults.push(error.message));
  page.on('dialog', (dialog) => faults.push(`a dialog: ${dialog.message()}`));
  page.on('request', (request) => request.url().startsWith(`${node.url}/`) || faults.push(request.url()));
  page.on('console', (message) => {
    const isExpected = refusals && message.text().startsWith('Failed to load resource');
    if (['error', 'warning'].includes(message.type()) && !isExpected) faults.push(`${message.text()} ${message.location().url}`);
  });
  return Object.assign(page, {
    /** Goes to a page, and waits until it is drawn. */
    async visit(name, query = {}) {
      await page.goto(`${node.url}/#/${name}?${new URLSearchParams(query)}`);
      await page.evaluate(() => new Promise(requestAnimationFrame));
      await page.locator('main .card:not(:has(.loading))').first().waitFor();
    },
    /** Waits for an element with every one of `texts`, and returns it. */
    async sees(selector, ...texts) {
      const found = texts.reduce((it, hasText) => it.filter({ hasText }), page.locator(selector)).first();
      await found.waitFor().catch(async () => assert.fail(`no ${selector} has ${texts} in:\n${await page.innerText('body')}`));
      return found;
    },
    /** Waits until the page has been read twice more, so that it has been drawn anew. */
    async updated(view) {
      for (let turn = 0; turn < 2; turn += 1) await page.waitForResponse((it) => it.url().includes(`/views/${view}?`));
    },
    button: (name) => page.getByRole('button', { name, exact: true }),
    async finish() {
      await context.close();
      assert.deepEqual(faults, []);
    },
  });
}
