import { view } from '../api.js';
import { h } from '../dom.js';
import { count, spelt } from '../format.js';
import { serviceOrders } from '../orders.js';
import { badge, empty, link, named, none } from '../parts/basics.js';
import { listing, table } from '../parts/table.js';

/** @type {Page<Paged<Service>>} */
export const services = {
  section: 'services',
  title: () => 'Services',
  load: ({ query }, signal) => view('services', query, signal),
  draw: (paged, scene) => h('div.card', null, serviceListing(scene, paged, empty(
    'No services yet',
    'A service is a command that runs on exactly one node. Name it in each node’s config file, and send the node a HUP.',
    '[service.relay]\ncommand = ["/usr/local/bin/relay"]'))),
};

/**
 * @param {Scene} scene
 * @param {Paged<Service>} paged
 * @param {Child} nothing
 */
export function serviceListing(scene, paged, nothing) {
  return listing(scene.route, paged, {
    noun: 'services',
    nothing,
    rows: (rows) => table(rows, {
      key: (service) => service.name,
      columns: [
        ['Service', (service) => named('service', service.name), 'main'],
        ['State', (service) => badge(service.state)],
        ['Node', placeOf],
        ['Policy', (service) => service.policy],
        ['Why', reasonOf, 'prose'],
        scene.admin && ['Orders', (service) => serviceOrders(scene, service), 'tools'],
      ],
    }),
  });
}

/** @param {Service} service */
export function placeOf({ node, node_id }) {
  return node === null ? none() : link('node', { name: node, id: node_id }, spelt(node));
}

/** @param {Service} service */
export function reasonOf({ reason, failures, last_failure }) {
  return [reason, failures > 0 && h('span.failure', null, `${count(failures, 'failure')}, last: ${last_failure}`)];
}
