// Takes docs/console.png: the overview of a real cluster, just after a failover.
// Usage: TENURE=/full/path/to/tenure node tests/screenshot.js

import { fileURLToPath } from 'node:url';

import { launch, openTab } from './support/browser.js';
import { showcase } from './support/showcase.js';

const path = fileURLToPath(new URL('../../../../docs/console.png', import.meta.url));
const { cluster, a, c } = await showcase();
const browser = await launch();
try {
  await cluster.run(['queue', 'redrive', 'orders']);
  await cluster.run(['cron', 'pause', 'sync-stock']);
  a.kill('SIGKILL');
  const tab = await openTab(browser, c, { viewport: { width: 1180, height: 848 } });
  await tab.visit('overview');
  await tab.sees('.verdict', '1 thing needs a look', 'ams-1 is down');
  await tab.sees('.tile', 'Services4 of 4');
  await tab.sees('.events li', 'started on', /mailer/);
  await tab.screenshot({ path });
  await tab.finish();
} finally {
  await Promise.all([browser.close(), cluster.close()]);
}
