import { view } from '../api.js';
import { h } from '../dom.js';
import { clock, span } from '../format.js';
import { jobOrders } from '../orders.js';
import { ago, card, empty, facts, link, moment, named, none, tag, verbatim } from '../parts/basics.js';
import { outcomeBadge, strip } from '../parts/strip.js';
import { listing, table } from '../parts/table.js';
import { scheduleOf, stateOf } from './jobs.js';

/** @type {Page<JobView & {run?: string}>} */
export const job = {
  section: 'jobs',
  title: ({ query }) => query.name,
  load: async ({ query }, signal) => ({ ...await view('job', query, signal), run: query.run }),
  aside: ({ entries }, scene) => entries.length > 0 && [
    entries.length === 1 && stateOf(entries[0]),
    jobOrders(scene, entries[0], entries.some((entry) => entry.running > 0)),
  ],
  draw: ({ entries, runs, chosen, run }, { route }) => [
    summary(entries),
    run && h('section.card', { key: run, tabindex: -1, arrive: true, 'aria-label': 'Chosen run' },
      h('div.card-head', null,
        h('h2', null, chosen ? `The run for ${clock(chosen.scheduled)}` : 'That run is no longer on record'),
        link('job', { ...route.query, run: null }, 'Close')),
      chosen && [chosen, ...(chosen.earlier ?? []).toReversed()].map(attempt)),
    card('Runs', null, listing(route, runs, {
      noun: 'runs',
      nothing: empty('No runs yet', 'Each tick is listed here, with its outcome and the end of its output.'),
      rows: (rows) => runTable(route, rows),
    })),
  ],
};

/** @param {JobRow[]} entries */
function summary(entries) {
  if (entries.length === 0) return h('p.callout.warn', null, 'This job is in no live crontab. Its history is kept for 7 days.');
  return h('div.card', null, entries.map((entry) => facts(
    [entry.local ? 'Local to' : 'Next node', [named('node', entry.node), entries.length > 1 && [' ', stateOf(entry)]]],
    ['Schedule', scheduleOf(entry)],
    ['Next tick', ago(entry.next)],
    ['Last success', ago(entry.last_success)],
    !!entry.overdue_since && ['Overdue since', moment(entry.overdue_since)],
    ['Recent runs', strip(entry)])));
}

/** @param {Run} run */
function took({ duration }) {
  return duration === null ? none() : span(duration * 1000);
}

/** @param {Run} run */
function attempt(run) {
  const isOpen = run.outcome === 'running' || run.outcome === 'waiting';
  return h('div.attempt', { key: run.attempt },
    facts(
      ['Outcome', outcomeBadge(run)],
      ['Attempt', run.attempt || null],
      ['Node', named('node', run.node)],
      ['Started', moment(run.started)],
      ['Took', took(run)],
      ['Exit status', run.status],
      !!run.reason && ['Why', run.reason]),
    run.output ? verbatim('Output', run.output) : h('p.footnote', null, isOpen ? 'Its output is stored when it ends.' : 'It has no output on record.'));
}

/**
 * @param {Route} route
 * @param {RunRow[]} runs
 */
function runTable({ query }, runs) {
  return table(runs, {
    key: (run) => run.key,
    columns: [
      ['Scheduled', (run) => [
        link('job', { ...query, run: run.key }, [moment(run.scheduled), run.through && [' to ', moment(run.through)]]),
        run.manual && tag('by hand'),
        run.attempt > 1 && tag(`attempt ${run.attempt}`),
      ], 'main'],
      ['Outcome', outcomeBadge],
      ['Node', (run) => named('node', run.node)],
      ['Took', took, 'number'],
      ['Status', (run) => run.status ?? none(), 'number'],
      ['Last output', (run) => (run.output ? h('code', null, run.output) : run.reason ?? none()), 'prose'],
    ],
  });
}
