// Who held a lease when, and why it came to each.

import { h } from '../dom.js';
import { clock, now, span } from '../format.js';
import { empty, moment, tag } from './basics.js';
import { table } from './table.js';

/**
 * Times are in milliseconds. A term that is over may have no recorded end.
 * @typedef {{holder: string, from: number, until: number | null, reason: string, isCurrent: boolean}} Term
 */

/** @param {LeaseView} view */
export function timeline({ lease, terms: recorded }) {
  /** @type {Term[]} */
  const terms = recorded.map(({ holder, from, until, reason }, place) => {
    const isOpen = until === null && place === recorded.length - 1;
    const isCurrent = isOpen && holder === lease.holder?.label && lease.state !== 'overdue';
    const end = isCurrent ? Math.max(now(), from / 1000) : until && until / 1000;
    return { holder, reason, isCurrent, from: from / 1000, until: end };
  });
  if (terms.length === 0) {
    return empty('No term is on record', 'Services, the coordinator, queue groups, “tenure run” and “tenure elect” record theirs. '
      + 'Of other leases the store knows only the holder and the one before.');
  }
  return [
    lanes(terms),
    table(terms.toReversed(), {
      key: (term) => term.from,
      columns: [
        ['Holder', (term) => [h('b', null, term.holder), term.isCurrent && tag('now')], 'main'],
        ['From', (term) => moment(term.from)],
        ['For', length],
        ['Why it came here', (term) => term.reason, 'prose'],
      ],
    }),
    h('p.footnote', null, 'A term counts until its end was noticed, which can be later than the end itself.'),
  ];
}

/** @param {Term} term */
function length({ from, until }) {
  return until === null ? 'not on record' : span(until - from);
}

/** @param {Term[]} terms */
function lanes(terms) {
  const start = Math.min(...terms.map((term) => term.from));
  const whole = Math.max(now(), ...terms.map((term) => term.until ?? term.from), start + 1) - start;
  /** @param {number} time */
  const share = (time) => `${((100 * time) / whole).toFixed(2)}%`;
  /** @param {Term} term */
  const bar = (term) => h(term.isCurrent ? 'i.current' : 'i', {
    key: term.from,
    title: `From ${clock(term.from)}: ${term.reason}`,
    style: { left: share(term.from - start), width: share((term.until ?? term.from) - term.from) },
  });
  const holders = [...new Set(terms.map((term) => term.holder))].sort();
  return h('div.lanes', { role: 'img', 'aria-label': 'The terms of the table below, on a time axis' },
    holders.map((holder) => [
      h('span.lane-name', null, holder),
      h('span.lane', null, terms.filter((term) => term.holder === holder).map(bar)),
    ]),
    h('span.axis', null, h('span', null, clock(start)), h('span', null, 'now')));
}
