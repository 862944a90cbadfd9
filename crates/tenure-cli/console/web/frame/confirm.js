// The confirmation of an order, and the notice of what came of it. A confirmation can be given only
// while the page behind it is live, and still offers that order.

import { post, Refusal } from '../api.js';
import { byId, draw, h } from '../dom.js';
import { capital } from '../format.js';

/**
 * @typedef {object} Order
 * @property {string} verb
 * @property {string} subject
 * @property {string} [ask] The question, if it is not the verb and the subject.
 * @property {string} text What will happen.
 * @property {unknown} [premise] What it was decided on, such as the holder. With another, it is another order.
 * @property {boolean} [disrupts] Whether it stops work.
 * @property {Choice[]} [choices] Where the subject can go.
 * @property {string} path
 * @property {(choice: string | null) => object} body
 * @property {(answer: any) => string} [report] The outcome, if the answer has no `detail`.
 */

const NOTICE_TIME = 8000;
/** After these, an order may have been carried out all the same. */
const IN_DOUBT = ['no_answer', 'store_unreachable', 'queues_unreachable', 'stopping'];

const NOT_LIVE = 'Orders wait until this page is live again.';
const OVERTAKEN = 'This has changed since you were asked. Close this, and look again.';

const dialog = /** @type {HTMLDialogElement} */ (byId('confirm'));
let noticeTimer = 0;
/** The orders of the page that is being drawn. @type {Order[]} */
let offered = [];
/** Tells the open confirmation what the page now says. @type {(live: boolean, orders: Order[]) => void} */
let review = () => {};

/**
 * Returns what a press on the order's button does.
 * @param {Order} order
 * @param {boolean} live
 */
export function offer(order, live) {
  offered.push(order);
  return () => (live ? confirm(order) : notify(NOT_LIVE));
}

/**
 * Call it after each drawing of the page.
 * @param {boolean} live
 */
export function reviewConfirmation(live) {
  if (dialog.open) review(live, offered);
  offered = [];
}

/** An order that is under way goes on, and ends in a notice. */
export function closeConfirmation() {
  dialog.close();
  draw(dialog);
}

export function clearNotice() {
  draw(byId('notice'));
}

/** @param {string} text */
function notify(text) {
  clearTimeout(noticeTimer);
  draw(byId('notice'), h('p', null, text));
  noticeTimer = setTimeout(clearNotice, NOTICE_TIME);
}

/** @param {Order} order */
function confirm(order) {
  let [isSent, failure, obstacle, text] = [false, '', '', order.text];

  review = (live, orders) => {
    if (isSent) return;
    const same = orders.find((it) => it.path === order.path && it.subject === order.subject && it.premise === order.premise);
    obstacle = !live ? NOT_LIVE : same ? '' : OVERTAKEN;
    text = same?.text ?? text;
    show();
  };

  /** @param {SubmitEvent} event */
  async function submit(event) {
    event.preventDefault();
    if (isSent || obstacle) return;
    const form = /** @type {HTMLFormElement} */ (event.target);
    isSent = true;
    show();
    const outcome = await give(order, form.querySelector('select')?.value || null);
    // It may have been closed meanwhile, and opened for another order.
    const isShown = dialog.open && form.isConnected;
    if (isShown && outcome.failed) {
      failure = outcome.text;
      return show();
    }
    if (isShown) dialog.close();
    notify(outcome.failed ? `${order.verb} ${order.subject}: ${outcome.text}` : outcome.text);
  }

  function show() {
    const { verb, subject, ask, choices = [], disrupts } = order;
    const options = choices.map(({ id, label }) => h('option', { value: id }, label));
    const [problem, isBarred] = [failure || obstacle, isSent || !!obstacle];
    draw(dialog, h('form', { onsubmit: submit },
      h('h2', { id: 'confirm-title' }, ask ?? `${verb} ${subject}?`),
      h('p', { id: 'confirm-text' }, text),
      options.length > 0 && h('label', null, 'To', h('select', null, options)),
      problem && h('p.failure', { role: 'alert' }, problem),
      h('div.orders', null,
        h('button', { type: 'button', autofocus: true, onclick: () => dialog.close() }, isBarred ? 'Close' : 'Cancel'),
        h(disrupts ? 'button.danger' : 'button.primary', { 'aria-disabled': isBarred, onclick: ignoreRepeat },
          isSent && !failure ? 'Working…' : verb))));
  }

  draw(dialog);
  show();
  dialog.showModal();
}

/**
 * The second half of a double click lands on whatever the first has brought up.
 * @param {MouseEvent} event
 */
function ignoreRepeat(event) {
  if (event.detail > 1) event.preventDefault();
}

/**
 * @param {Order} order
 * @param {string | null} choice
 */
async function give(order, choice) {
  try {
    const answer = await post(order.path, order.body(choice));
    return { failed: false, text: `${order.report?.(answer) ?? answer.detail}` };
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    const doubt = IN_DOUBT.includes(error.code) ? ' The order may have been carried out all the same: look before you repeat it.' : '';
    return { failed: true, text: `${capital(error.message)}.${doubt}` };
  } finally {
    dispatchEvent(new Event('ordered'));
  }
}
