// Every page, by its name in a route.

import { h } from '../dom.js';
import { empty } from '../parts/basics.js';
import { events } from './events.js';
import { job } from './job.js';
import { jobs } from './jobs.js';
import { lease, service } from './lease.js';
import { leases } from './leases.js';
import { node } from './node.js';
import { nodes } from './nodes.js';
import { overview } from './overview.js';
import { queue } from './queue.js';
import { queues } from './queues.js';
import { services } from './services.js';

const LISTS = { overview, nodes, services, leases, jobs, queues, events };
/** @type {Map<string, Page<any>>} */
const PAGES = new Map(Object.entries({ ...LISTS, node, service, lease, job, queue }));

/** The menu's pages, with their titles. */
export const SECTIONS = new Map(Object.entries(LISTS).map(([page, it]) => [page, it.title({ page, query: {} })]));

/** @type {Page<null>} */
const missing = {
  section: 'overview',
  title: () => 'No such page',
  load: async () => null,
  draw: () => h('div.card', null, empty('Nothing is at this address', 'Choose a page from the menu.')),
};

/**
 * @param {Route} route
 * @returns {Page<any>}
 */
export function pageOf({ page, query }) {
  return ((query.name || SECTIONS.has(page)) && PAGES.get(page)) || missing;
}
