// The page of a lease. A service runs under the lease of its name, so it has the same page.

import { view } from '../api.js';
import { h } from '../dom.js';
import { number, span } from '../format.js';
import { leaseOrders, serviceOrders } from '../orders.js';
import { badge, card, empty, facts } from '../parts/basics.js';
import { eventListing } from '../parts/events.js';
import { table } from '../parts/table.js';
import { timeline } from '../parts/timeline.js';
import { tokenOf } from './leases.js';
import { placeOf, reasonOf } from './services.js';

/** @type {Page<LeaseView>} */
export const lease = {
  section: 'leases',
  title: ({ query }) => query.name,
  load: ({ query }, signal) => view('lease', query, signal),
  aside: ({ lease, service, targets }, scene) => [
    badge((service ?? lease).state),
    service ? serviceOrders(scene, service, targets) : leaseOrders(scene, lease),
  ],
  draw: (data, { route }) => [
    h('div.card', null, summary(data)),
    !data.service && card('Standbys', null, standbys(data.lease)),
    card('Timeline', null, timeline(data)),
    data.events.total > 0 && card('Events', null, eventListing(route, data.events)),
  ],
};

/** @type {Page<LeaseView>} */
export const service = {
  ...lease,
  section: 'services',
  draw: (data, scene) => [
    !data.service && h('p.callout.warn', null, 'No service has this name. This is the lease of that name.'),
    lease.draw(data, scene),
  ],
};

/** @param {Party} party */
function heartbeat({ heartbeat_age_ms, ttl_ms }) {
  return `${(heartbeat_age_ms / 1000).toFixed(1)}s ago (ttl ${span(ttl_ms)})`;
}

/** @param {LeaseView} data */
function summary({ lease, service }) {
  return facts(
    service ? ['Node', placeOf(service)] : ['Holder', lease.holder?.label],
    ['Token', tokenOf(lease)],
    ['Heartbeat', lease.holder && heartbeat(lease.holder)],
    service ? ['Policy', service.policy] : ['Previous holder', lease.previous],
    !!service && ['Preferred node', service.prefer],
    !!service && ['Why', reasonOf(service)],
    lease.value !== null && ['Published value', h('code', null, lease.value)]);
}

/** @param {LeaseRow} lease */
function standbys({ standbys, waiting }) {
  if (waiting === 0) return empty('Nobody stands by', 'If the holder fails, nobody is there to take over.');
  return [
    table(standbys, {
      key: (party) => party.id,
      columns: [
        ['Standby', (party) => h('b', null, party.label), 'main'],
        ['Place in line', (party) => standbys.indexOf(party) + 1],
        ['Heartbeat', heartbeat],
        ['Id', (party) => h('code', null, party.id)],
      ],
    }),
    waiting > standbys.length && h('p.footnote', null, `${number(waiting - standbys.length)} more are in line.`),
  ];
}
