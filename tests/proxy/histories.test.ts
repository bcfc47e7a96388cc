import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { expect, onTestFinished, test, vi } from "vitest";
import { JsonBytes } from "../../src/json/json-bytes.js";
import { conversationOf } from "../support/calls.js";
import { startProxy } from "./rig.js";

const CALLS = [...conversationOf(130)].slice(-30);

/** Its model gives each call the answer that is sent with it. The agent names another model, and spaces its JSON. */
async function startConversation() {
  let answer = "";
  const rig = await startProxy(() => ({ body: answer }));
  async function call({ request, response }, spoil = {}) {
    const asked = JSON.stringify({ model: "another", ...request }, undefined, 1);
    answer = (spoil.answer ?? String)(JSON.stringify(response));
    const body = (spoil.request ?? String)(asked);
    return (await rig.send("POST", `${rig.urls.openai}/chat/completions`, { body })).status;
  }
  return { ...rig, call };
}

test("the history of a long conversation is not checked again, and every call is on record whole", async () => {
  const { call, records } = await startConversation();
  for (const each of CALLS.slice(0, -1)) await call(each);
  const spies = ["textRun", "idRun"].map((name) => vi.spyOn(JsonBytes.prototype, name));
  await call(CALLS.at(-1));
  const checked = spies.map(({ mock }) =>
    mock.results.reduce((sum, { value }, at) => sum + (value.end ?? value) - mock.calls[at][0], 0),
  );
  vi.restoreAllMocks();
  expect(Math.min(...checked)).toBeGreaterThan(0);
  expect(Math.max(...checked)).toBeLessThan(24 * 1024);
  const recorded = (await records()).map(({ request: { messages }, response }) => ({
    request: { messages },
    response,
  }));
  expect(JSON.stringify(recorded)).toBe(JSON.stringify(CALLS));
});

test("a fault deep in a history that was sound before is found, in a request and in an answer", async () => {
  const { call, evidence } = await startConversation();
  for (const each of CALLS.slice(0, 5)) await call(each);
  const withFault = (at) => (text) => `${text.slice(0, at)}\0${text.slice(at + 1)}`;
  expect(await call(CALLS[5], { request: withFault(50_000) })).toBe(400);
  await call(CALLS[5], { answer: withFault(50_000) });
  expect(evidence().failed.ending).toBe("model_error");
});

test("a long request is sent in one write, so that a server that hangs up early is still heard", async () => {
  const { chat, model } = await startProxy();
  const writes = [];
  const note = ({ request, chunk }) =>
    request.origin === new URL(model.url).origin && writes.push(chunk.length);
  subscribe("undici:request:bodyChunkSent", note);
  onTestFinished(() => void unsubscribe("undici:request:bodyChunkSent", note));
  await chat(CALLS[0].request);
  expect(writes).toEqual([Number(model.calls[0].headers["content-length"])]);
});
