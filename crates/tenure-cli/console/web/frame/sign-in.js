// What a node with tokens shows first.

import { hasToken } from '../api.js';
import { h } from '../dom.js';
import { capital } from '../format.js';
import { logo } from './header.js';

/**
 * @param {(token: string) => void} useToken
 * @param {import('../api.js').Refusal | undefined} refusal What came of the last attempt.
 */
export function signIn(useToken, refusal) {
  /** @param {SubmitEvent} event */
  function submit(event) {
    event.preventDefault();
    useToken(String(new FormData(/** @type {HTMLFormElement} */ (event.target)).get('token')).trim());
  }
  // No other character can travel in a header.
  const rule = { pattern: '[ -~]+', title: 'A token has only ASCII characters' };
  return h('main.sign-in', { key: 'sign-in' }, h('form.card', { onsubmit: submit },
    h('h1', null, logo(), 'Sign in to Tenure'),
    h('label', null, 'Token',
      h('input', { name: 'token', type: 'password', autocomplete: 'current-password', required: true, arrive: true, ...rule })),
    hasToken() && refusal && h('p.failure', { role: 'alert' },
      refusal.code === 'unauthorized' ? 'This node does not accept that token.' : `${capital(refusal.message)}.`),
    h('button.primary', null, hasToken() && !refusal ? 'Signing in…' : 'Sign in'),
    h('p.note', null, 'It is the secret of an ', h('code', null, '[http.token.NAME]'),
      ' table in the node’s config file. Only this tab keeps it.')));
}
