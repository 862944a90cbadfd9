// Making dead letters as a consumer does. The group needs `delivery_limit = 1`.

import { connect } from 'node:net';

import { until } from './cluster.js';

/** Sends `bodies`, which may be buffers, and fails the delivery of each. */
export async function makeDeadLetters(cluster, queue, bodies, headers = []) {
  const messages = Buffer.concat(bodies.flatMap((body) => [Buffer.from(body), Buffer.of(0)]));
  await cluster.run(['queue', 'send', queue, '--null', ...headers.flatMap((it) => ['-H', it])], messages);
  const { value } = (await cluster.json('leases')).find((it) => it.name.startsWith('tenure/queues/node/') && it.value);
  const { hostname, port } = new URL(value);
  const socket = connect(Number(port), hostname).setEncoding('latin1');
  socket.write('CONNECT\naccept-version:1.2\nhost:tenure\n\n\0');
  socket.write(`SUBSCRIBE\nid:1\nack:client-individual\ndestination:/queue/${queue}\n\n\0`);
  let unread = '';
  socket.on('data', (more) => {
    const frames = (unread + more).split('\0');
    unread = frames.pop();
    for (const [, id] of frames.join('').matchAll(/^ack:(.*)$/gm)) socket.write(`NACK\nid:${id}\n\n\0`);
  });
  await until('the letters are dead', async () =>
    (await cluster.json('queue', 'list')).some((it) => it.name === `${queue}.dead` && it.waiting === bodies.length));
  await new Promise((ended) => socket.end('DISCONNECT\n\n\0').on('close', ended));
}
