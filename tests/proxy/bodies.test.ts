import { EventEmitter } from "node:events";
import { Readable } from "node:stream";
import { setImmediate as nextTurn } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { readBytes } from "../../src/http/body.js";
import { BodyBudget } from "../../src/http/body-budget.js";
import { deferred } from "../../src/scope/deferred.js";
import { KEY } from "../support/gateway.js";
import { completion } from "../support/model-server.js";
import { startProxy } from "./rig.js";

test("a body waits its turn for room, and gives up its place when its caller leaves", async () => {
  const budget = new BodyBudget(10);
  const leaver = new EventEmitter();
  expect(budget.take(6, leaver)).toBeUndefined();
  const [large, small] = [budget.take(6, leaver), budget.take(4, new EventEmitter())];
  leaver.emit("close");
  await expect(large).rejects.toMatchObject({ status: 503 });
  await small;
  expect(() => budget.takeNow(1)).toThrow("in flight");
  budget.release(6);
  expect(budget.take(6, leaver)).toBeUndefined();
});

test("huge bodies take turns, hold up no small one, and cannot get in by being compressed", {
  timeout: 120_000,
}, async () => {
  const generation = deferred();
  const { send, urls, chat, model, gateway, client } = await startProxy(({ raw }) =>
    raw.length > 1000 ? generation.promise : { body: completion() },
  );
  const body = Buffer.from(`{"padding":"${"x".repeat(65 * 1024 * 1024)}"}`);
  await client.createRollouts([{ rollout_id: "b", input: 0 }]);
  const post = (id, options) =>
    send("POST", `${urls.openai.replace("/a/", `/${id}/`)}/chat/completions`, options);
  const calls = [post("a", { body })];
  await expect.poll(() => model.calls).toHaveLength(1);
  calls.push(post("b", { body }));
  await expect.poll(() => gateway.proxy.evidence("b").held_ms).toBeGreaterThan(100);
  const headers = { "x-api-key": KEY, "content-encoding": "gzip" };
  expect((await post("a", { body: gzipSync(body, { level: 1 }), headers })).status).toBe(503);
  expect([(await chat()).status, model.calls.length]).toEqual([200, 2]);
  generation.resolve({ body: completion() });
  expect((await Promise.all(calls)).map(({ status }) => status)).toEqual([200, 200]);
});

test("a long request that is not UTF-8 is refused", async () => {
  const { send, urls, model } = await startProxy();
  const body = Buffer.from(`{"messages":[{"role":"user","content":"${"é".repeat(5000)}"}]}`, "latin1");
  expect((await send("POST", `${urls.openai}/chat/completions`, { body })).status).toBe(400);
  expect(model.calls).toEqual([]);
});

test("text outside ASCII passes whole, and a character that the server cut in half is read as a replacement", async () => {
  const [before, after] = JSON.stringify(completion({ content: `${"ü".repeat(3000)}CUT` })).split("CUT");
  const answer = Buffer.concat([Buffer.from(before), Buffer.from("😀").subarray(0, 2), Buffer.from(after)]);
  const { chat, model, records } = await startProxy((_, response) => void response.end(answer));
  const requests = [1, 3000, 3001].map((count) => ({
    "é—": 1,
    messages: [{ role: "user", content: "é—😀".repeat(count) }],
  }));
  for (const request of requests) expect((await chat(request)).status).toBe(200);
  expect(model.calls.map(({ body }) => body)).toMatchObject(requests);
  const response = completion({ content: `${"ü".repeat(3000)}\ufffd` });
  expect(await records()).toMatchObject(requests.map((request) => ({ request, response })));
});

test("a stream that lives on does not keep the body that was read from it", async () => {
  const stream = Readable.from([Buffer.alloc(1000), Buffer.alloc(1000)]);
  const body = await readBytes(stream).then((bytes) => new WeakRef(bytes));
  await nextTurn();
  globalThis.gc();
  expect([body.deref(), stream.readableEnded]).toEqual([undefined, true]);
});
