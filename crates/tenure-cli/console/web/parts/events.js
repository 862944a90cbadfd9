// Lists of what happened.

import { h } from '../dom.js';
import { empty, moment } from './basics.js';
import { listing } from './table.js';

/** @type {Record<string, string>} */
const TONES = {
  node_failed: 'bad', failed: 'bad', unplaced: 'warn', ordered: 'busy',
  started: 'good', elected: 'good', granted: 'good', node_joined: 'good',
};

function nothing() {
  return empty('Nothing on record', 'The store keeps the cluster’s last 10,000 events.');
}

/** @param {Entry[]} entries */
export function eventList(entries) {
  if (entries.length === 0) return nothing();
  return h('ol.events', null, entries.map(({ id, ts, text, kind }) =>
    h(`li.${TONES[kind] ?? 'idle'}`, { key: id }, moment(ts), h('span', null, text))));
}

/**
 * @param {Route} route
 * @param {Paged<Entry>} entries
 */
export function eventListing(route, entries) {
  return listing(route, entries, { noun: 'events', nothing: nothing(), rows: eventList });
}
