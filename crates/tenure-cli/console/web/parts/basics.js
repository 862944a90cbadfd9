// The small things that pages are made of.

import { h } from '../dom.js';
import { clock, number, relative, spelt } from '../format.js';
import { href } from '../route.js';

const TONES = Object.entries({
  good: ['active', 'held', 'running', 'succeeded', 'scheduled'],
  busy: ['starting', 'stopping', 'draining', 'leaving', 'waiting'],
  warn: ['unconfirmed', 'unknown', 'missed', 'paused', 'drained'],
  bad: ['down', 'overdue', 'unplaced', 'restarting', 'failed', 'timed_out', 'damaged', 'silent'],
});

/** @param {string} state */
export function toneOf(state) {
  return TONES.find(([, states]) => states.includes(state))?.[0] ?? 'idle';
}

/** @param {string} state */
export function badge(state, tone = toneOf(state)) {
  return h(`span.badge.${tone}`, null, state.replaceAll('_', ' '));
}

/** @param {Child} text */
export function tag(text) {
  return h('span.tag', null, text);
}

/**
 * @param {string} page
 * @param {import('../route.js').Query} query
 * @param {Child} text
 */
export function link(page, query, text) {
  return h('a', { href: href(page, query) }, text);
}

/**
 * A link to the page of the thing with this name.
 * @param {string} page
 * @param {string | null} name
 */
export function named(page, name) {
  return name === null ? none() : link(page, { name }, spelt(name));
}

/**
 * A link to an address that a node gave, if it is one of the web.
 * @param {string} address
 * @param {string} text
 */
export function external(address, text, path = '') {
  return /^https?:\/\//.test(address) ? h('a', { href: address + path, rel: 'noreferrer' }, text) : text;
}

export function none() {
  return h('span.none', null, '–');
}

/**
 * The first few of `total` things.
 * @param {Child[]} shown
 */
export function several(shown, total = shown.length) {
  const more = total > shown.length && h('span.note', null, `and ${number(total - shown.length)} more`);
  return total ? h('span.several', null, shown, more) : none();
}

/**
 * @param {string | number | null} time
 * @param {(time: string | number) => string} words
 */
export function moment(time, words = clock) {
  const date = new Date(time ?? NaN);
  if (time === null || Number.isNaN(date.getTime())) return none();
  return h('time', { datetime: date.toISOString(), title: date.toISOString() }, words(time));
}

/** @param {string | number | null} time */
export function ago(time) {
  return moment(time, relative);
}

/**
 * @param {string} title
 * @param {Child} tools What stands beside the title.
 * @param {Child[]} content
 */
export function card(title, tools, ...content) {
  return h('section.card', { key: title, 'aria-label': title }, h('div.card-head', null, h('h2', null, title), tools), content);
}

/** @param {([string, Child] | false)[]} pairs */
export function facts(...pairs) {
  return h('dl.facts', null, pairs.map((pair) => pair && h('div', null, h('dt', null, pair[0]), h('dd', null, pair[1] ?? none()))));
}

/**
 * @param {string} title
 * @param {string} advice
 * @param {string} [example] What to type.
 */
export function empty(title, advice, example) {
  return h('div.empty', null, h('b', null, title), h('p', null, advice), example && h('pre', null, example));
}

/**
 * Text that a program wrote. It can be scrolled by keyboard.
 * @param {string} label
 * @param {string} text
 */
export function verbatim(label, text) {
  return h('pre.verbatim', { tabindex: 0, role: 'group', 'aria-label': label }, text);
}
