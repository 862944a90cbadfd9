// Tables, with the search and the paging that the node does for them.

import { h } from '../dom.js';
import { number } from '../format.js';
import { amend } from '../route.js';
import { empty } from './basics.js';

/**
 * A heading, a cell, and a class: `number`, `prose`, `main` for the cell that names the row, or
 * `tools` for buttons.
 * @template T
 * @typedef {[string, (row: T) => Child, string?] | false} Column
 */

/**
 * @template T
 * @typedef {object} Layout
 * @property {(row: T) => string | number} key
 * @property {Column<T>[]} columns
 */

/**
 * @template T
 * @param {T[]} rows
 * @param {Layout<T>} layout
 */
export function table(rows, { key, columns }) {
  const shown = columns.filter((column) => column !== false);
  const head = shown.map(([title, , kind]) => h('th', { scope: 'col', class: kind }, h('span', null, title)));
  /** @param {T} row */
  const cells = (row) => shown.map(([title, cell, kind]) => h('td', { class: kind, 'data-title': title }, cell(row)));
  return h('table', null,
    h('thead', null, h('tr', null, head)),
    h('tbody', null, rows.map((row) => h('tr', { key: key(row) }, cells(row)))));
}

/**
 * A page has one of these at most, since the route has one search.
 * @template T
 * @param {Route} route
 * @param {Paged<T>} paged
 * @param {{noun: string, nothing: Child, rows: (rows: T[]) => Child}} parts
 */
export function listing({ query }, paged, { noun, nothing, rows }) {
  if (paged.total === 0) return nothing;
  /** @param {{target: HTMLInputElement}} event */
  const oninput = ({ target }) => amend({ search: target.value, page: null });
  const label = `Search ${noun}`;
  return [
    h('div.toolbar', null,
      h('input', { id: 'search', type: 'search', placeholder: label, 'aria-label': label, 'aria-keyshortcuts': '/',
        value: query.search ?? '', maxlength: 600, autocomplete: 'off', spellcheck: 'false', oninput }),
      h('span.tally', null, tally(paged))),
    paged.matching === 0 ? empty(`No ${noun} match`, 'A row must have every word of the search.') : rows(paged.rows),
    paged.pages > 1 && pager(paged),
  ];
}

/** @param {Paged<unknown>} paged */
function tally({ rows, total, matching, offset, pages }) {
  const range = pages > 1 ? `${number(offset + 1)}–${number(offset + rows.length)} of ` : '';
  return range + number(matching) + (matching < total ? ` found in ${number(total)}` : pages > 1 ? '' : ' in all');
}

/** @param {Paged<unknown>} paged */
function pager({ page, pages }) {
  /** @param {number} to */
  const within = (to) => Math.min(Math.max(Math.trunc(to) || 1, 1), pages);
  /** @param {number} to */
  const go = (to) => amend({ page: within(to) });
  /**
   * @param {string} text
   * @param {number} to
   */
  const step = (text, to) => h('button', { type: 'button', 'aria-disabled': to < 1 || to > pages, onclick: () => go(to) }, text);
  /** @param {{target: HTMLInputElement}} event */
  const onchange = ({ target }) => {
    target.valueAsNumber = within(target.valueAsNumber);
    go(target.valueAsNumber);
  };
  return h('nav.pager', { 'aria-label': 'Paging' },
    step('Previous', page - 1),
    h('label', null, 'Page', h('input', { type: 'number', min: 1, max: pages, value: String(page), onchange }), `of ${number(pages)}`),
    step('Next', page + 1));
}
