// A cluster with some of everything.

import { Cluster } from './cluster.js';
import { makeDeadLetters } from './letters.js';

const CONFIG = `
cluster = "shop"
labels.zone = "eu-west"
queues.default = { delivery_limit = 1, prefer = "ams-2" }
queues.billing = { prefer = "ams-3" }
service.outbox-relay = { command = ["sleep", "1000"], prefer = "ams-1" }
service.search-indexer = { command = ["sleep", "1000"], prefer = "ams-2" }
service.price-feed = { command = ["sleep", "1000"], prefer = "ams-3" }
service.mailer = { command = ["sleep", "1000"], prefer = "ams-1" }
`;

const CRONTAB = `
CRON_TZ=UTC
MAILTO=""
# tenure: name=sync-stock seconds
* * * * * * case $TENURE_SCHEDULED in *7Z) echo "fetching"; echo "supplier timed out" >&2; exit 3;; esac; echo "synced 212 items"
# tenure: name=backup
30 2 30 2 * echo "dumping the database"; echo "wrote 1.4 GiB"
# tenure: name=invoices retries=1 retry-delay=1ms
0 6 29 2 * echo "attempt $TENURE_ATTEMPT: the ledger is locked"; exit 2
`;

export async function showcase() {
  const cluster = new Cluster(CONFIG, CRONTAB);
  try {
    const a = await cluster.node('ams-1');
    const [b, c] = await Promise.all([cluster.node('ams-2'), cluster.node('ams-3')]);
    await cluster.contender('migrations', 'web-1');
    await cluster.contender('migrations', 'web-2');
    await makeDeadLetters(cluster, 'orders', ['{"order":1041,"sku":"A-17"}', '{"order":1058,"sku":null}', Buffer.of(0xff, 0xfe)]);
    await cluster.run(['queue', 'send', 'orders', 'one', 'two']);
    await cluster.run(['queue', 'send', 'receipts@billing', 'one']);
    await cluster.run(['queue', 'receive', '/topic/prices', '--subscription', 'audit', '--count', '0']);
    await cluster.untilScheduled();
    await cluster.run(['cron', 'run', 'backup', '--wait']);
    return { cluster, a, b, c };
  } catch (error) {
    await cluster.close();
    throw error;
  }
}

/** Every page, as it is visited in the showcase. */
export const PAGES = [
  ['overview'], ['nodes'], ['services'], ['leases'], ['jobs'], ['queues'], ['events'],
  ['node', { name: 'ams-1' }], ['service', { name: 'mailer' }], ['lease', { name: 'migrations' }],
  ['job', { name: 'sync-stock' }], ['queue', { name: '/queue/orders' }],
];
