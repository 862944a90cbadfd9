import { view } from '../api.js';
import { h } from '../dom.js';
import { leaseOrders } from '../orders.js';
import { badge, empty, named, none, several, tag } from '../parts/basics.js';
import { listing, table } from '../parts/table.js';

const MOST_STANDBYS = 3;

/** @type {Page<Paged<LeaseRow>>} */
export const leases = {
  section: 'leases',
  title: () => 'Leases',
  load: ({ query }, signal) => view('leases', query, signal),
  draw: (paged, scene) => h('div.card', null, listing(scene.route, paged, {
    noun: 'leases',
    nothing: empty('No lease is held', 'Run this on two hosts. One runs the command, and the other stands by.', 'tenure run NAME -- COMMAND'),
    rows: (rows) => table(rows, {
      key: (lease) => lease.name,
      columns: [
        ['Lease', ({ name, is_service }) => [named(is_service ? 'service' : 'lease', name), is_service && tag('service')], 'main'],
        ['State', (lease) => badge(lease.state)],
        ['Holder', (lease) => lease.holder?.label ?? none()],
        ['Standbys', ({ standbys, waiting }) => several(standbys.slice(0, MOST_STANDBYS).map((it) => h('span', null, it.label)), waiting)],
        ['Previous', (lease) => lease.previous ?? none()],
        ['Token', tokenOf],
        scene.admin && ['Orders', (lease) => leaseOrders(scene, lease), 'tools'],
      ],
    }),
  })),
};

/** @param {LeaseRow} lease */
export function tokenOf({ token }) {
  return token === null ? none() : h('code', null, token);
}
