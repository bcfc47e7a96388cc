import { once } from "node:events";
import { Readable } from "node:stream";
import { Agent } from "undici";
import { expect, onTestFinished, test } from "vitest";
import { BODY_BYTES_MAX } from "../../src/http/body.js";
import { ask } from "../../src/proxy/upstream-response.js";
import { startModelServer } from "../support/model-server.js";

const MEBIBYTE = Buffer.alloc(2 ** 20);

async function asking(answer, signal = new AbortController().signal) {
  const { origin, calls } = await startModelServer(answer);
  const agent = new Agent();
  onTestFinished(() => agent.destroy());
  return { calls, response: ask(agent, { origin, path: "/", method: "POST" }, signal) };
}

const tooLong = (type) => (_, response) => {
  const chunks = Array(BODY_BYTES_MAX / MEBIBYTE.length + 1).fill(MEBIBYTE);
  Readable.from(chunks).pipe(response.writeHead(200, { "content-type": type }));
};

test("a whole answer that is too long is refused", async () => {
  const { response } = await asking(tooLong("application/json"));
  await expect((await response).body.then(({ length }) => length)).rejects.toThrow("at most");
});

test("a stream waits for its reader, and is cancelled when that leaves", async () => {
  const { response, calls } = await asking(tooLong("text/event-stream"));
  const { body } = await response;
  await once(body, "readable");
  // Another request's round trip gives the server the time to send more.
  await (await asking()).response;
  expect(body.readableLength).toBeLessThanOrEqual(128 * 1024);
  body.destroy();
  await expect.poll(() => calls[0].isCancelled).toBe(true);
});

test("early hints are not taken for the answer", async () => {
  const { response } = await asking((_, outgoing) => {
    outgoing.writeEarlyHints({ link: "</a>; rel=preload" });
    return { status: 201, body: "made" };
  });
  const { statusCode, body } = await response;
  expect([statusCode, String(await body)]).toEqual([201, "made"]);
});

test("a call that was given up before it could be sent never reaches the server", async () => {
  const { response, calls } = await asking(undefined, AbortSignal.abort(new Error("given up")));
  await expect(response).rejects.toThrow("given up");
  expect(calls).toEqual([]);
});
