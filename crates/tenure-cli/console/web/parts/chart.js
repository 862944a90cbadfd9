// A queue's samples as lines. A line breaks where nothing is known.

import { h } from '../dom.js';
import { clock, rough } from '../format.js';

/** Samples that are further apart have an outage between them. */
const LONGEST_STEP = 12_000;
const SHORTEST_AXIS = 60_000;

/** @typedef {{name: string, field: 'depth' | 'sent' | 'acknowledged', tone: string, filled?: boolean}} Series */

/** @type {Series[]} */
export const DEPTH = [{ name: 'Messages', field: 'depth', tone: 'busy', filled: true }];
/** @type {Series[]} */
export const RATES = [
  { name: 'Sent', field: 'sent', tone: 'busy' },
  { name: 'Acknowledged', field: 'acknowledged', tone: 'good' },
];

/**
 * The next round number whose half is a whole one.
 * @param {number} value
 */
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 2)));
  return power * ([2, 4, 6, 8].find((step) => step * power >= value) ?? 10);
}

/**
 * @param {Sample[]} samples
 * @param {Series[]} series
 */
function plot(samples, series, shortest = SHORTEST_AXIS) {
  const end = samples.at(-1)?.at ?? 0;
  const length = Math.max(end - (samples[0]?.at ?? 0), shortest);
  const top = ceiling(Math.max(0, ...series.flatMap(({ field }) => samples.map((it) => it[field] ?? 0))));
  const shapes = series.map(({ field, tone, filled }) => {
    /** @type {[string, string][][]} */
    const stretches = [];
    samples.forEach(({ at, [field]: value }, place) => {
      if (value === null) return;
      const before = samples[place - 1];
      if (!before || before[field] === null || at - before.at > LONGEST_STEP) stretches.push([]);
      stretches.at(-1)?.push([(100 - (100 * (end - at)) / length).toFixed(2), (100 - (100 * value) / top).toFixed(2)]);
    });
    const line = stretches.map((points) => `M${points.join('L')}h0`).join('');
    const area = stretches.map((points) => `M${points.join('L')}V100H${points[0][0]}Z`).join('');
    return h(`g.${tone}`, null, filled && h('path.area', { d: area }), h('path.line', { d: line }));
  });
  const picture = h('svg', { viewBox: '0 0 100 100', preserveAspectRatio: 'none', 'aria-hidden': true }, shapes);
  return { picture, top, start: end - length, end };
}

/** @param {Sample[]} samples */
export function sparkline(samples) {
  return h('span.spark', null, plot(samples, DEPTH, 1).picture);
}

/**
 * @param {string} title
 * @param {Sample[]} samples
 * @param {Series[]} series
 */
export function chart(title, samples, series) {
  const { picture, top, start, end } = plot(samples, series);
  const legend = series.map(({ name, field, tone }) => {
    const value = samples.at(-1)?.[field] ?? null;
    return h(`span.legend.${tone}`, null, `${name} `, h('b', null, value === null ? '–' : rough(value)));
  });
  return h('figure.card.chart', { 'aria-label': title },
    h('figcaption.card-head', null, h('h2', null, title), h('span.several', null, legend)),
    h('div.plot', null,
      h('span.scale', null, [top, top / 2, 0].map((value) => h('span', null, rough(value)))),
      picture,
      h('span.axis', null, h('span', null, clock(start)), h('span', null, clock(end)))));
}
