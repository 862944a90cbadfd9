import { view } from '../api.js';
import { h } from '../dom.js';
import { spelt } from '../format.js';
import { nodeOrders } from '../orders.js';
import { badge, empty, external, link, named, none, several, tag } from '../parts/basics.js';
import { listing, table } from '../parts/table.js';

/** @type {Page<Paged<NodeRow>>} */
export const nodes = {
  section: 'nodes',
  title: () => 'Nodes',
  load: ({ query }, signal) => view('nodes', query, signal),
  draw: (paged, scene) => h('div.card', null, listing(scene.route, paged, {
    noun: 'nodes',
    nothing: empty('No node has reported yet', 'Start one on each host, all with the same store.', 'tenure serve'),
    rows: (rows) => table(rows, {
      key: (node) => node.node_id,
      columns: [
        ['Node', (node) => [nodeLink(node), node.coordinator && tag('coordinator')], 'main'],
        ['State', (node) => badge(node.state)],
        ['Services', servicesOf],
        ['Queue groups', groupsOf],
        ['Labels', labelsOf],
        ['Address', addressOf],
        ['Version', (node) => node.version],
        scene.admin && ['Orders', (node) => nodeOrders(scene, node), 'tools'],
      ],
    }),
  })),
};

/** @param {NodeRow} node */
export function nodeLink({ id, node_id }) {
  return link('node', { name: id, id: node_id }, spelt(id));
}

/** @param {NodeRow} node */
export function servicesOf({ work, services }) {
  return several(work.map((name) => named('service', name)), services);
}

/** @param {NodeRow} node */
export function groupsOf({ queue_groups }) {
  return several(queue_groups.map(groupLink));
}

/** @param {string} group */
export function groupLink(group) {
  return link('lease', { name: `tenure/queues/group/${group}` }, group);
}

/** @param {NodeRow} node */
export function labelsOf({ labels }) {
  return several(Object.entries(labels).map(([key, value]) => h('code', null, `${key}=${value}`)));
}

/** @param {NodeRow} node */
export function addressOf({ address }) {
  return address === null ? none() : external(address, address.replace(/^http:\/\//, ''));
}
