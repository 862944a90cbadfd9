import { view } from '../api.js';
import { h } from '../dom.js';
import { jobOrders } from '../orders.js';
import { ago, badge, empty, named, tag } from '../parts/basics.js';
import { strip } from '../parts/strip.js';
import { listing, table } from '../parts/table.js';

/** @type {Page<JobsView>} */
export const jobs = {
  section: 'jobs',
  title: () => 'Jobs',
  load: ({ query }, signal) => view('jobs', query, signal),
  draw: ({ nodes, jobs }, scene) => [
    jobs.total > 0 && versions(nodes),
    h('div.card', null, listing(scene.route, jobs, {
      noun: 'jobs',
      nothing: empty('No jobs yet', 'Give every node the same crontab. Each tick then runs once in the cluster.', 'tenure serve --crontab jobs.cron'),
      rows: (rows) => table(rows, {
        key: (job) => `${job.name}\0${job.local && job.node}`,
        columns: [
          ['Job', (job) => [named('job', job.name), job.local && tag('local')], 'main'],
          ['State', stateOf],
          ['Schedule', scheduleOf],
          ['Recent runs', strip],
          ['Next', (job) => ago(job.next), 'moving'],
          ['Node', (job) => named('node', job.node)],
          scene.admin && ['Orders', (job) => jobOrders(scene, job), 'tools'],
        ],
      }),
    })),
  ],
};

/** @param {JobsView['nodes']} nodes */
function versions(nodes) {
  if (!nodes.some((node) => node.in_force && node.takes_work)) {
    return h('p.callout.bad', null, 'No node that takes work has the crontab in force, so its ticks are missed.');
  }
  const others = nodes.filter((node) => !node.in_force).map((node) => node.id);
  return others.length > 0
    && h('p.callout.warn', null, `These nodes have another crontab, and run none of the cluster’s jobs: ${others.join(', ')}.`);
}

/** @param {JobRow} job */
export function stateOf({ paused, running, overdue_since }) {
  if (paused) return badge('paused');
  if (overdue_since) return badge('overdue');
  return running ? badge('running', 'busy') : badge('scheduled', 'idle');
}

/** @param {JobRow} job */
export function scheduleOf({ schedule, zone }) {
  return [h('code', null, schedule), zone && [' ', tag(zone)]];
}
