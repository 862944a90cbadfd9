// What the JavaScript clients do, given how each of them sends, receives and leaves.
const assert = require("node:assert");
const { once } = require("node:events");

const note = "a:b\\d\ne é";
const body = (number) => Buffer.concat([Buffer.from([0, 255]), Buffer.from(String(number))]);

/**
 * @param {{
 *   commit: (bodies: Buffer[], headers: object) => Promise<void>,
 *   receive: () => Promise<{ body: Buffer, note: string, ack: () => void }>,
 *   leave: () => Promise<void>,
 * }} client
 */
module.exports = async (client) => {
  const exchange = async (first) => {
    const bodies = Array.from({ length: 50 }, (_, index) => body(first + index));
    await client.commit(bodies, { note });
    const messages = [];
    for (const expected of bodies) {
      const message = await client.receive();
      assert.deepStrictEqual([message.body, message.note], [expected, note]);
      messages.push(message);
    }
    return messages;
  };
  const held = await exchange(0);
  console.log("halfway");
  await once(process.stdin, "data");
  held.forEach((message) => message.ack());
  (await exchange(50)).forEach((message) => message.ack());
  await client.leave();
  console.log("done");
  process.exit(0);
};
