// The buttons that give orders. Each asks first, and none is drawn for a viewer.

import { h } from './dom.js';
import { count, queueName, spelt } from './format.js';
import { offer } from './frame/confirm.js';

/** After this an order is reported as stored, and the page shows how it goes on. */
const wait_ms = 5000;

/**
 * @param {Scene} scene
 * @param {(import('./frame/confirm.js').Order | false)[]} orders
 */
function buttons({ admin, live }, ...orders) {
  return admin && h('div.orders', null, orders.map((order) => order && h('button', {
    type: 'button',
    'aria-label': `${order.verb} ${order.subject}`,
    // Unlike `disabled`, this keeps the focus.
    'aria-disabled': !live,
    onclick: offer(order, live),
  }, order.verb)));
}

/**
 * @param {Scene} scene
 * @param {NodeRow} node
 */
export function nodeOrders(scene, node) {
  // A node that is down has only its label, under which it stays drained.
  const body = () => ({ node: node.state === 'down' ? node.id : node.node_id, wait_ms });
  const common = { subject: spelt(node.id), premise: node.node_id, body };
  if (node.drained) {
    return buttons(scene, { ...common, verb: 'Resume', path: 'nodes/resume', text: 'It takes work again.' });
  }
  const text = 'Its work stops there and starts on other nodes, where one can take it. '
    + 'It takes none until it is resumed, even after a restart.';
  return buttons(scene, node.state !== 'down' && { ...common, verb: 'Drain', path: 'nodes/drain', text, disrupts: true });
}

/**
 * @param {Scene} scene
 * @param {Service} service
 * @param {Choice[]} [targets] The nodes that it could go to.
 */
export function serviceOrders(scene, { name, state, node, node_id }, targets = []) {
  const common = { subject: spelt(name), body: () => ({ name, wait_ms }), disrupts: true };
  const isStopped = state === 'stopped';
  const choices = targets.length ? [{ id: '', label: 'The least loaded candidate' }, ...targets] : [];
  return buttons(scene,
    !isStopped && {
      ...common, verb: 'Hand over', path: 'services/move', choices, premise: node_id,
      body: (to) => ({ name, to, wait_ms }),
      text: `${node === null ? 'It' : `It stops on ${node}, and then`} starts on another node. It does not fail back from there.`,
    },
    !isStopped && { ...common, verb: 'Restart', path: 'services/restart', text: 'It stops, and starts again under a new token.' },
    isStopped
      ? { ...common, verb: 'Start', path: 'services/start', text: 'It is placed on a node, and starts.', disrupts: false }
      : { ...common, verb: 'Stop', path: 'services/stop', text: 'It runs nowhere until it is started again.' });
}

/**
 * @param {Scene} scene
 * @param {LeaseRow} lease
 */
export function leaseOrders(scene, { name, holder, token, standbys, is_service }) {
  return buttons(scene, !!holder && standbys.length > 0 && !is_service && {
    verb: 'Hand over', subject: spelt(name), path: 'handover', choices: standbys, premise: token, disrupts: true,
    text: `${holder.label} is asked to stop its work and let go. Only then does the standby get the lease.`,
    body: (to) => ({ name, to, token }),
    report: (answer) => `'${name}' has moved to ${answer.holder}`,
  });
}

/**
 * @param {Scene} scene
 * @param {JobRow} job
 */
export function jobOrders(scene, { name, paused, local }, canCancel = false) {
  const common = { subject: spelt(name), body: () => ({ job: name }) };
  const where = local ? ' on every node' : '';
  return buttons(scene,
    { ...common, verb: 'Run now', path: 'cron/run', ask: `Run ${common.subject} now?`, text: `It runs once more${where}, even if it is paused.` },
    paused
      ? { ...common, verb: 'Resume', path: 'cron/resume', text: `It runs again${where} from its next tick. Skipped ticks are not made up for.` }
      : { ...common, verb: 'Pause', path: 'cron/pause', disrupts: true, text: `Its ticks are skipped${where} until it is resumed. Runs in progress go on.` },
    canCancel && {
      ...common, verb: 'Stop runs', path: 'cron/cancel', ask: `Stop the runs of ${common.subject}?`, disrupts: true,
      text: 'Runs in progress are stopped, and those that wait are dropped. None is retried.',
    });
}

/**
 * @param {Scene} scene
 * @param {QueueRow} queue
 */
export function queueOrders(scene, { destination, dead }) {
  const name = queueName(destination);
  return buttons(scene, dead > 0 && {
    verb: 'Redrive', subject: name, path: 'queues/redrive', ask: `Redrive the dead letters of ${name}?`,
    text: `All of them go back to where they came from, and are delivered again. Now that is ${count(dead, 'message')}.`,
    body: () => ({ destination }),
    report: (answer) => `Moved ${count(answer.redriven, 'message')} back from '${answer.queue}'`,
  });
}
