// Follows the session and the current page, and draws them.

import { setToken, view } from './api.js';
import { byId, draw, h } from './dom.js';
import { Feed } from './feed.js';
import { capital, setClock, spelt } from './format.js';
import { clearNotice, closeConfirmation, reviewConfirmation } from './frame/confirm.js';
import { header, restoreTheme } from './frame/header.js';
import { signIn } from './frame/sign-in.js';
import { banner, diagnose, isGone } from './frame/trouble.js';
import { pageOf, SECTIONS } from './pages/index.js';
import { empty, link } from './parts/basics.js';
import { currentRoute, subject } from './route.js';

const SESSION_PATIENCE = 5000;
/** Longer than the node waits for its store. */
const PAGE_PATIENCE = 25_000;
const TYPING_PAUSE = 120;

let route = currentRoute();
let hasMoved = false;
/** Pages are read only once the node has accepted the session. */
let isFollowing = false;
/** From a refusal of the token, or signing out, until the node accepts the session. */
let isSignedOut = false;

const session = new Feed(loadSession, SESSION_PATIENCE, onSession);
const content = new Feed((signal, last) => pageOf(route).load(route, signal, last), PAGE_PATIENCE, render);

/**
 * @param {AbortSignal} signal
 * @returns {Promise<Session>}
 */
async function loadSession(signal) {
  const answer = await view('session', {}, signal);
  setClock(answer.now);
  // A page may keep parts of its last reading, which a viewer must not inherit from an admin.
  if (session.data && session.data.admin !== answer.admin) {
    content.forget();
    content.refresh();
  }
  return answer;
}

function onSession() {
  if (session.refusal?.code === 'unauthorized') {
    forgetCluster();
  } else if (session.data && !isFollowing) {
    content.refresh();
    [isFollowing, isSignedOut] = [true, false];
  }
  render();
}

function forgetCluster() {
  session.stop();
  session.data = undefined;
  content.stop();
  content.forget();
  closeConfirmation();
  clearNotice();
  [isFollowing, isSignedOut] = [false, true];
}

/**
 * What the last token saw goes at once, since the node may never answer.
 * @param {string | null} token
 */
function useToken(token) {
  setToken(token);
  forgetCluster();
  session.forget();
  session.refresh();
  render();
}

function render() {
  if (isSignedOut) {
    document.title = 'Sign in · Tenure';
    return draw(byId('app'), signIn(useToken, session.refusal));
  }
  const page = pageOf(route);
  const trouble = diagnose(session, content);
  const scene = { route, admin: session.data?.admin ?? false, live: !trouble };
  const titles = [trouble?.grave && trouble.word, page.title(route), session.data?.cluster, 'Tenure'];
  document.title = titles.filter(Boolean).join(' · ');
  draw(byId('app'),
    h('div.top', null,
      header({ session: session.data, section: page.section, trouble, signOut: () => useToken(null) }),
      banner(trouble, session.data, content)),
    h(trouble ? 'main.stale' : 'main', { key: subject(route) }, body(page, scene)));
  reviewConfirmation(scene.live);
}

/**
 * @param {Page<unknown>} page
 * @param {Scene} scene
 */
function body(page, scene) {
  const { refusal } = content;
  const data = isGone(refusal) ? undefined : content.data;
  const section = page.section !== route.page && SECTIONS.get(page.section);
  const absence = refusal
    ? empty(isGone(refusal) ? 'Not found' : 'Nothing can be shown', `${capital(refusal.message)}.`)
    : h('p.loading', null, 'Loading…');
  return [
    h('div.heading', null,
      section && h('p.crumb', null, link(page.section, {}, section)),
      h('h1', { id: 'title', tabindex: -1, arrive: hasMoved }, spelt(page.title(route))),
      data !== undefined && page.aside?.(data, scene)),
    data === undefined ? h('div.card', { key: 'absence' }, absence) : page.draw(data, scene),
  ];
}

function refresh() {
  if (!isSignedOut) session.refresh();
  if (isFollowing) content.refresh();
  render();
}

addEventListener('hashchange', () => {
  const before = route;
  route = currentRoute();
  const isTyping = before.query.search !== route.query.search;
  if (subject(before) !== subject(route)) {
    hasMoved = true;
    closeConfirmation();
    content.forget();
    scrollTo(0, 0);
  }
  if (isFollowing) content.refresh(isTyping ? TYPING_PAUSE : 0);
  render();
});

addEventListener('keydown', (event) => {
  const search = document.getElementById('search');
  const isTaken = event.target instanceof Element && event.target.closest('input, dialog');
  if (event.key === '/' && search && !isTaken && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    search.focus();
  }
});

// A hidden tab asks for nothing.
document.addEventListener('visibilitychange', refresh);
addEventListener('ordered', refresh);
setInterval(() => document.hidden || render(), 1000);
restoreTheme();
refresh();
