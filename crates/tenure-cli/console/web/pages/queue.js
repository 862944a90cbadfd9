import { view } from '../api.js';
import { h } from '../dom.js';
import { bytes, number, queueName } from '../format.js';
import { queueOrders } from '../orders.js';
import { card, empty, facts, moment, named, tag, verbatim } from '../parts/basics.js';
import { chart, DEPTH, RATES } from '../parts/chart.js';
import { listing } from '../parts/table.js';
import { groupLink } from './nodes.js';

/** @type {Page<{queue: QueueRow, dead: LettersView | null, edition: string}>} */
export const queue = {
  section: 'queues',
  title: ({ query }) => queueName(query.name),
  async load({ query }, signal, last) {
    /** @type {QueueRow} */
    const queue = await view('queue', query, signal);
    // The letters are dear to read, so they are read again only when they have changed.
    const edition = JSON.stringify([queue.owner, queue.dead, queue.dead_ever, query]);
    if (last?.edition === edition) return { ...last, queue };
    return { queue, edition, dead: queue.dead ? await view('letters', query, signal) : null };
  },
  aside: ({ queue }) => queue.subscription && tag(queue.subscription),
  draw: ({ queue, dead }, scene) => [
    queue.damaged.length > 0 && h('p.callout.bad', null,
      `These records are damaged: ${queue.damaged.join(', ')}. Restore them, or give up their messages with “tenure queue purge --damaged”.`),
    h('div.card', null, facts(
      ['Waiting', number(queue.waiting)],
      ['Held', number(queue.held)],
      ['Delayed', number(queue.delayed)],
      ['Size', bytes(queue.bytes)],
      ['Consumers', number(queue.consumers)],
      ['Group', groupLink(queue.group)],
      ['Owner', named('node', queue.owner)],
      ['Failover node', named('node', queue.failover)],
      !!queue.selector && ['Selector', h('code', null, queue.selector)])),
    h('div.pair', null, chart('Depth', queue.trend, DEPTH), chart('Messages a second', queue.trend, RATES)),
    h('p.note', null, 'The charts begin when this node’s console was opened, and reach back 15 minutes.'),
    card('Dead letters', queueOrders(scene, queue), dead ? letters(scene.route, dead) : noLetters()),
  ],
};

function noLetters() {
  return empty('No dead letters', 'A message comes here when its deliveries have failed too often.');
}

/**
 * @param {Route} route
 * @param {LettersView} dead
 */
function letters(route, { letters, has_more, readable }) {
  return [
    listing(route, letters, {
      noun: 'dead letters',
      nothing: noLetters(),
      rows: (rows) => h('ol.letters', null, rows.map((it) => h('li', { key: it.id }, readable ? letter(it) : h('div.letter', null, line(it, it.id))))),
    }),
    !readable && h('p.footnote', null, 'Headers and bodies are shown only with an admin’s token.'),
    has_more && h('p.footnote', null, `Only the first ${number(letters.total)} are listed and searched.`),
  ];
}

/**
 * @param {Letter} it
 * @param {string} preview
 */
function line(it, preview) {
  return [moment(it.stored_at), h('code', null, preview), h('span.note', null, it.reason), h('span.note', null, bytes(it.bytes))];
}

/** @param {Letter} it */
function letter(it) {
  const notes = [!it.is_text && 'It is not text, so it is shown in hexadecimal.', !it.is_whole && 'Only its start is shown.'].filter(Boolean);
  return h('details', null,
    h('summary.letter', null, line(it, it.body.slice(0, 200))),
    h('dl.headers', null, [['id', it.id], ...it.headers].map(([name, value]) => [h('dt', null, name), h('dd', null, value)])),
    it.body && verbatim('Body', it.body),
    notes.length > 0 && h('p.footnote', null, notes.join(' ')));
}
