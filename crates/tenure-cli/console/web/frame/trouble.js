// Whether what is shown is live, and the banner that says why not.

import { h } from '../dom.js';
import { capital, clock, now } from '../format.js';
import { external } from '../parts/basics.js';

/** @template T @typedef {import('../feed.js').Feed<T>} Feed */

/** A wait that is shorter needs no explaining. */
const QUIET_TIME = 2000;

/**
 * Whether the page's subject does not exist, which is news like any other.
 * @param {import('../api.js').Refusal | undefined} refusal
 */
export function isGone(refusal) {
  return /^no_such_|^bad_request$/.test(refusal?.code ?? '');
}

/**
 * @param {Feed<Session>} session
 * @param {Feed<unknown>} content
 * @returns {Trouble | undefined}
 */
export function diagnose(session, content) {
  const node = session.data ? `Node ${session.data.node}` : 'The node';
  const refusal = session.refusal ?? (isGone(content.refusal) ? undefined : content.refusal);
  if (refusal?.code === 'no_answer' || refusal?.code === 'stopping') {
    const text = 'It may have stopped, or this browser may have lost its way there. The rest of the cluster may be well.';
    return { word: 'Unreachable', title: `${node} does not answer.`, text, grave: true };
  }
  if (session.data?.healthy === false || refusal?.code === 'store_unreachable') {
    const text = session.data?.healthy ? `${capital(refusal?.message ?? '')}.`
      : 'Its heartbeat has lapsed, so it holds no lease. Nodes that reach the store take over its work.';
    return { word: 'Cut off', title: `${node} is cut off from the store.`, text, grave: true };
  }
  if (refusal) {
    return { word: 'Not live', title: 'This page cannot be updated.', text: `${capital(refusal.message)}.`, grave: true };
  }
  if (!session.data) return { word: 'Connecting', title: '', text: '', grave: false };
  if (session.isLate || (content.isLate && !content.refusal)) {
    const isSlow = Date.now() - Math.min(session.askedAt, content.askedAt) > QUIET_TIME;
    return { word: 'Waiting', title: isSlow ? `${node} or its store is slow to answer.` : '', text: '', grave: false };
  }
  return undefined;
}

/**
 * @param {Trouble | undefined} trouble
 * @param {Session | undefined} session
 * @param {Feed<unknown>} content
 */
export function banner(trouble, session, content) {
  if (!trouble?.title) return null;
  // While the store can be read and not written, readings go on, of a cluster that cannot report.
  const isFrozen = content.refusal || content.isLate || trouble.word === 'Unreachable';
  const age = isFrozen ? `This page is as of ${clock(content.readAt + now() - Date.now())}.` : 'This page may be out of date.';
  const peers = trouble.grave ? session?.peers ?? [] : [];
  return h(trouble.grave ? 'div.banner.bad' : 'div.banner.warn', { role: 'alert' },
    h('p', null,
      h('b', null, trouble.title), ` ${trouble.text} `, content.data !== undefined && age,
      peers.length > 0 && h('span.peers', null, 'Try another node:',
        peers.map((peer) => [' ', external(peer.address, peer.id, `/${location.hash}`)]))));
}
