import { view } from '../api.js';
import { h } from '../dom.js';
import { nodeOrders } from '../orders.js';
import { badge, card, empty, facts, several, tag } from '../parts/basics.js';
import { eventList } from '../parts/events.js';
import { addressOf, groupsOf, labelsOf } from './nodes.js';
import { serviceListing } from './services.js';

/** @type {Page<NodeView>} */
export const node = {
  section: 'nodes',
  title: ({ query }) => query.name,
  load: ({ query }, signal) => view('node', query, signal),
  aside: ({ node }, scene) => [badge(node.state), node.coordinator && tag('coordinator'), nodeOrders(scene, node)],
  draw: ({ node, services, events }, scene) => [
    h('div.card', null, facts(
      ['Address', addressOf(node)],
      ['Version', node.version],
      ['Labels', labelsOf(node)],
      ['Queue groups', groupsOf(node)],
      node.state !== 'down' && ['Components', several(node.components.map(({ name, state }) =>
        h('span', null, state === 'running' ? name : `${name} (${state})`)))],
      ['Id', h('code', null, node.node_id)])),
    card('Services', null, serviceListing(scene, services,
      empty('No service is here', 'A node gets a service when that is new, has to move, or is handed over.'))),
    card('Latest events', null, eventList(events)),
  ],
};
