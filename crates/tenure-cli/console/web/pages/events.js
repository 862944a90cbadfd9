import { view } from '../api.js';
import { h } from '../dom.js';
import { eventListing } from '../parts/events.js';

/** @type {Page<Paged<Entry>>} */
export const events = {
  section: 'events',
  title: () => 'Events',
  load: ({ query }, signal) => view('events', query, signal),
  draw: (entries, { route }) => h('div.card', null, eventListing(route, entries)),
};
