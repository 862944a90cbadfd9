import { view } from '../api.js';
import { h } from '../dom.js';
import { number, queueName, rough } from '../format.js';
import { queueOrders } from '../orders.js';
import { badge, card, empty, link, named, none, tag } from '../parts/basics.js';
import { sparkline } from '../parts/chart.js';
import { listing, table } from '../parts/table.js';
import { groupLink } from './nodes.js';

/** @type {Page<QueuesView>} */
export const queues = {
  section: 'queues',
  title: () => 'Queues',
  load: ({ query }, signal) => view('queues', query, signal),
  draw: ({ served, groups, queues }, scene) => {
    if (!served) {
      return h('div.card', null, empty('This node serves no queues', 'Its STOMP listener is off. Open the console of a node that has one.'));
    }
    const silent = groups.filter((seat) => !seat.answered).map((seat) => seat.group);
    return [
      silent.length > 0 && h('p.callout.bad', null, `No node answers for these groups, so their queues are not listed: ${silent.join(', ')}.`),
      (queues.total > 0 || silent.length === 0) && h('div.card', null, listing(scene.route, queues, {
        noun: 'queues',
        nothing: empty('No queues yet', 'A queue exists from its first use.', 'echo hello | tenure queue send greetings'),
        rows: (rows) => queueTable(scene, rows),
      })),
      groups.length > 0 && card('Groups', null, groupTable(groups)),
    ];
  },
};

/**
 * @param {QueueRow} queue
 * @param {'sent' | 'acknowledged'} field
 */
function rate({ trend }, field) {
  const value = trend.at(-1)?.[field] ?? null;
  return value === null ? none() : rough(value);
}

/**
 * @param {Scene} scene
 * @param {QueueRow[]} rows
 */
function queueTable(scene, rows) {
  return table(rows, {
    key: (queue) => `${queue.destination}\0${queue.subscription}`,
    columns: [
      ['Queue', ({ destination, subscription, damaged }) => [
        link('queue', { name: destination, subscription }, queueName(destination)),
        subscription && tag(subscription),
        damaged.length > 0 && badge('damaged'),
      ], 'main'],
      ['Depth', (queue) => sparkline(queue.trend)],
      ['Waiting', (queue) => number(queue.waiting), 'number'],
      ['Held', (queue) => number(queue.held), 'number'],
      ['Delayed', (queue) => number(queue.delayed), 'number'],
      ['In/s', (queue) => rate(queue, 'sent'), 'number'],
      ['Out/s', (queue) => rate(queue, 'acknowledged'), 'number'],
      ['Consumers', (queue) => number(queue.consumers), 'number'],
      ['Dead letters', ({ dead }) => (dead ? badge(number(dead), 'warn') : 0), 'number'],
      scene.admin && ['Orders', (queue) => queueOrders(scene, queue), 'tools'],
    ],
  });
}

/** @param {Seat[]} groups */
function groupTable(groups) {
  return table(groups, {
    key: (seat) => seat.group,
    columns: [
      ['Group', (seat) => groupLink(seat.group), 'main'],
      ['State', (seat) => badge(seat.answered ? 'active' : 'silent')],
      ['Owner', (seat) => named('node', seat.owner)],
      ['Failover node', (seat) => named('node', seat.failover)],
    ],
  });
}
