import { view } from '../api.js';
import { h } from '../dom.js';
import { count, number } from '../format.js';
import { badge, card, link, named, several, tag } from '../parts/basics.js';
import { eventList } from '../parts/events.js';
import { href } from '../route.js';
import { groupsOf, nodeLink, servicesOf } from './nodes.js';

/** @type {Page<OverviewView>} */
export const overview = {
  section: 'overview',
  title: () => 'Overview',
  load: (_, signal) => view('overview', {}, signal),
  draw: (data, { live }) => [
    verdict(data, live),
    tiles(data.counts),
    card('What runs where',
      data.counts.nodes > data.nodes.length && link('nodes', {}, `All ${count(data.counts.nodes, 'node')}`),
      h('ul.hosts', null, data.nodes.map(host))),
    card('Latest events', link('events', {}, 'All events'), eventList(data.events)),
  ],
};

/**
 * @param {OverviewView} data
 * @param {boolean} live
 */
function verdict({ concerns, concern_count, coordinator }, live) {
  const needs = `${count(concern_count, 'thing')} ${concern_count === 1 ? 'needs' : 'need'} a look`;
  const [tone, sign, title] = !live ? ['idle', '?', 'The cluster’s state is not known']
    : concern_count === 0 ? ['good', '✓', 'All is well']
      : [concerns[0].grave ? 'bad' : 'warn', '!', needs];
  const lines = concerns.map(({ grave, page, name, subscription, text }) =>
    h(grave ? 'li.bad' : 'li.warn', { key: text }, link(page, { name, subscription }, text)));
  const more = concern_count - concerns.length;
  const role = link('lease', { name: 'tenure/coordinator' }, live ? 'coordinates' : 'coordinated');
  return h(`section.card.verdict.${tone}`, { 'aria-label': 'Health' },
    h('span.sign', { 'aria-hidden': true }, sign),
    h('div', null,
      h('h2', null, title),
      h('p', { id: 'coordinator' }, coordinator === null ? 'No node coordinates.' : ['Node ', h('b', null, named('node', coordinator)), ' ', role, '.'])),
    lines.length > 0 && h('ul.concerns', null, lines, more > 0 && h('li.idle', null, `and ${number(more)} more`)));
}

/** @param {OverviewView['counts']} counts */
function tiles(counts) {
  /**
   * @param {string} title
   * @param {Child} value
   * @param {string} detail
   */
  const tile = (title, value, detail) => h('a.card.tile', { href: href(title.toLowerCase()) },
    h('span', null, title), h('b', null, value), h('span.note', null, detail));
  /**
   * @param {number} part
   * @param {number} whole
   */
  const share = (part, whole) => [number(part), whole > 0 && h('small', null, ` of ${number(whole)}`)];
  const { queues } = counts;
  return h('div.tiles', null,
    tile('Nodes', share(counts.nodes_up, counts.nodes), 'up'),
    tile('Services', share(counts.services_running, counts.services), 'running'),
    tile('Leases', number(counts.leases), `with ${count(counts.standbys, 'standby')}`),
    tile('Jobs', number(counts.jobs), `${number(counts.jobs_running)} running now`),
    tile('Queues', queues === null ? '–' : number(queues), queues === null ? 'not known' : `${count(counts.messages, 'message')} waiting`));
}

/** @param {NodeRow} node */
function host(node) {
  const isIdle = node.services + node.queue_groups.length === 0;
  return h(node.state === 'down' ? 'li.down' : 'li', { key: node.node_id },
    h('h3', null, several([nodeLink(node), node.coordinator && tag('coordinator')]), badge(node.state)),
    h('dl', null,
      node.services > 0 && [h('dt', null, 'Services'), h('dd', null, servicesOf(node))],
      node.queue_groups.length > 0 && [h('dt', null, 'Queue groups'), h('dd', null, groupsOf(node))]),
    isIdle && h('p.note', null, 'No service or queue is here.'));
}
