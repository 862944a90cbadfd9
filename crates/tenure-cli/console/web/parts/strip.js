// The outcomes of a job's runs.

import { h } from '../dom.js';
import { clock } from '../format.js';
import { href } from '../route.js';
import { badge, toneOf } from './basics.js';

/** @param {string} outcome */
function tone(outcome) {
  return outcome === 'running' ? 'busy' : toneOf(outcome);
}

/** @param {Run} run */
export function outcomeBadge({ outcome }) {
  return badge(outcome, tone(outcome));
}

/**
 * One mark for each run, the newest last. Their heights differ as well as their colours. The keyboard
 * passes over them, and finds the same runs in the job's list.
 * @param {JobRow} job
 */
export function strip({ name, strip: runs }) {
  if (runs.length === 0) return h('span.note', null, 'No runs yet');
  return h('span.strip', null, runs.map(({ key, outcome, scheduled, node }) => {
    const title = `${clock(scheduled)}: ${outcome.replaceAll('_', ' ')}${node ? ` on ${node}` : ''}`;
    return h(`a.${tone(outcome)}`, { key, href: href('job', { name, run: key }), title, 'aria-label': title, tabindex: -1 });
  }));
}
