// The confirmation of an order, and the notice of what came of it. Live updates touch neither.

import { post, Refusal } from '../api.js';
import { byId, draw, h } from '../dom.js';
import { capital } from '../format.js';

/**
 * @typedef {object} Order
 * @property {string} verb
 * @property {string} subject
 * @property {string} [ask] The question, if it is not the verb and the subject.
 * @property {string} text What will happen.
 * @property {boolean} [disrupts] Whether it stops work.
 * @property {Choice[]} [choices] Where the subject can go.
 * @property {string} path
 * @property {(choice: string | null) => object} body
 * @property {(answer: any) => string} [report] The outcome, if the answer has no `detail`.
 */

const NOTICE_TIME = 8000;
/** After these, an order may have been carried out all the same. */
const IN_DOUBT = ['no_answer', 'store_unreachable', 'queues_unreachable', 'stopping'];

let noticeTimer = 0;

/** @param {string} text */
export function notify(text) {
  clearTimeout(noticeTimer);
  draw(byId('notice'), h('p', null, text));
  noticeTimer = setTimeout(() => draw(byId('notice')), NOTICE_TIME);
}

/** @param {Order} order */
export function confirm(order) {
  const dialog = /** @type {HTMLDialogElement} */ (byId('confirm'));
  let [isSent, failure] = [false, ''];

  /** @param {SubmitEvent} event */
  async function submit(event) {
    event.preventDefault();
    if (isSent) return;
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
    const { verb, subject, ask, text, choices = [], disrupts } = order;
    const options = choices.map(({ id, label }) => h('option', { value: id }, label));
    draw(dialog, h('form', { onsubmit: submit },
      h('h2', { id: 'confirm-title' }, ask ?? `${verb} ${subject}?`),
      h('p', { id: 'confirm-text' }, text),
      options.length > 0 && h('label', null, 'To', h('select', null, options)),
      failure && h('p.failure', { role: 'alert' }, failure),
      h('div.orders', null,
        h('button', { type: 'button', autofocus: true, onclick: () => dialog.close() }, isSent ? 'Close' : 'Cancel'),
        h(disrupts ? 'button.danger' : 'button.primary', { 'aria-disabled': isSent }, isSent && !failure ? 'Working…' : verb))));
  }

  draw(dialog);
  show();
  dialog.showModal();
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
