// The bar at the top: the cluster, the menu, whether the page is live, and who looks.

import { byId, h } from '../dom.js';
import { SECTIONS } from '../pages/index.js';
import { href } from '../route.js';

const THEME = 'tenure-theme';

export function restoreTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(THEME) ?? 'system';
}

/** Switching back to the system's theme follows the system again. */
function switchTheme() {
  const other = matchMedia('(prefers-color-scheme: dark)').matches ? 'light' : 'dark';
  if (localStorage.getItem(THEME) === other) localStorage.removeItem(THEME);
  else localStorage.setItem(THEME, other);
  restoreTheme();
}

/** @param {{session?: Session, section: string, trouble?: Trouble, signOut: () => void}} state */
export function header({ session, section, trouble, signOut }) {
  const menu = [...SECTIONS].map(([page, name]) =>
    h('a', { href: href(page), 'aria-current': page === section && 'page' }, name));
  const tone = !trouble ? 'good' : trouble.grave ? 'bad' : 'idle';
  const about = session && `Served by node ${session.node}, version ${session.version}`;
  return h('header', null,
    h('button.skip', { type: 'button', onclick: () => byId('title').focus() }, 'Skip to the page'),
    h('div.brand', null, logo(), h('b', null, 'Tenure'), h('span.cluster', { title: 'The cluster' }, session?.cluster)),
    h('nav', { 'aria-label': 'Pages' }, menu),
    h('div.session', null,
      h(`span.badge.${tone}`, { id: 'pulse', title: about }, trouble?.word ?? 'Live'),
      session && h('span.via', { title: about }, `via ${session.node}`),
      session && !session.admin && h('span.tag', null, 'Read-only'),
      session?.token && h('button.quiet', { type: 'button', title: `Signed in as ${session.token}`, onclick: signOut }, 'Sign out'),
      h('button.quiet.theme', { type: 'button', 'aria-label': 'Switch between light and dark', onclick: switchTheme })));
}

export function logo() {
  return h('img', { src: 'console/web/icon.svg', alt: '', width: 24, height: 24 });
}
