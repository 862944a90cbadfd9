// Usage: node stompjs.js HOST:PORT
const assert = require("node:assert");
const { PassThrough } = require("node:stream");
const { Client } = require("@stomp/stompjs");

globalThis.WebSocket = require("ws");
const destination = "/queue/stompjs";
const client = new Client({ brokerURL: `ws://${process.argv[2]}/stomp`, reconnectDelay: 0 });

client.onStompError = (frame) => assert.fail(frame.headers.message);
client.onWebSocketClose = () => assert.ok(!client.active, "the connection is lost");
client.onConnect = () => {
  const inbox = new PassThrough({ objectMode: true });
  const messages = inbox[Symbol.asyncIterator]();
  const keep = ({ binaryBody, headers, ack }) =>
    inbox.write({ body: Buffer.from(binaryBody), note: headers.note, ack });
  client.subscribe(destination, keep, { ack: "client-individual" });
  require("./script")({
    commit: async (bodies, headers) => {
      const { id, commit } = client.begin();
      for (const binaryBody of bodies) {
        client.publish({ destination, binaryBody, headers: { transaction: id, ...headers } });
      }
      commit();
    },
    receive: async () => (await messages.next()).value,
    leave: () =>
      new Promise((resolve) => {
        client.onDisconnect = resolve;
        client.deactivate();
      }),
  });
};
client.activate();
