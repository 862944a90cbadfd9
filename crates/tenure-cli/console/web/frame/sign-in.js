// What a node with tokens shows first.

import { hasToken } from '../api.js';
import { h } from '../dom.js';
import { logo } from './header.js';

/** @param {(token: string) => void} useToken */
export function signIn(useToken) {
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
    hasToken() && h('p.failure', { role: 'alert' }, 'This node does not accept that token.'),
    h('button.primary', null, 'Sign in'),
    h('p.note', null, 'It is the secret of an ', h('code', null, '[http.token.NAME]'),
      ' table in the node’s config file. Only this tab keeps it.')));
}
