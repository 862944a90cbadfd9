// Usage: node stompit.js HOST:PORT
const { PassThrough } = require("node:stream");
const { buffer } = require("node:stream/consumers");
const { promisify } = require("node:util");
const stompit = require("stompit");

const [host, port] = process.argv[2].split(":");
const destination = "/queue/stompit";
const options = { host, port, connectHeaders: { "heart-beat": "4000,4000" } };

stompit.connect(options, (error, client) => {
  if (error) throw error;
  const inbox = new PassThrough({ objectMode: true });
  const messages = inbox[Symbol.asyncIterator]();
  client.subscribe({ destination, ack: "client-individual" }, async (error, message) => {
    if (error) throw error;
    const { note } = message.headers;
    inbox.write({ body: await buffer(message), note, ack: () => client.ack(message) });
  });
  require("./script")({
    commit: (bodies, headers) =>
      new Promise((onReceipt) => {
        const transaction = client.begin();
        for (const body of bodies) {
          transaction.send({ destination, "content-length": body.length, ...headers }).end(body);
        }
        transaction.commit({ onReceipt });
      }),
    receive: async () => (await messages.next()).value,
    leave: promisify(client.disconnect.bind(client)),
  });
});
