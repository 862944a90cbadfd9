// The address after the `#`, which holds the page, its subject, the search and the page number.

/** @typedef {Record<string, string | number | null | undefined>} Query */

/** @returns {Route} */
export function currentRoute() {
  const [page, ...rest] = location.hash.replace(/^#\/?/, '').split('?');
  const query = Object.fromEntries(new URLSearchParams(rest.join('?')));
  if (!/^\d{1,9}$/.test(query.page)) delete query.page;
  return { page: page || 'overview', query };
}

/**
 * @param {string} page
 * @param {Query} query
 */
export function href(page, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value);
  const text = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return `#/${page}${text && '?'}${text}`;
}

/**
 * Changes the search or the page number, without a step in the browser's history.
 * @param {Query} changes
 */
export function amend(changes) {
  const { page, query } = currentRoute();
  history.replaceState(null, '', href(page, { ...query, ...changes }));
  dispatchEvent(new HashChangeEvent('hashchange'));
}

/**
 * Routes with one subject show the same thing, and only other rows of it.
 * @param {Route} route
 */
export function subject({ page, query }) {
  return href(page, { name: query.name, id: query.id, subscription: query.subscription });
}
