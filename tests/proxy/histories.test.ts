import { hash } from "node:crypto";
import { subscribe, unsubscribe } from "node:diagnostics_channel";
import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { rolloutUrls } from "../../src/client/urls.js";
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

/** Each changes what later calls repeat. */
const EDITS = {
  "the instructions": ({ messages }, at) => messages.splice(0, 1, { role: "system", content: `It is ${at}` }),
  "a message": ({ messages }, at) => messages.splice(at % messages.length, 1, { role: "user", content: "É" }),
  "a trim": ({ messages, ids }) => [messages.splice(1, 2), ids.splice(5, 200)],
  "a token": ({ ids }, at) => ids.splice(at % ids.length, 1, 7),
  "a copy": ({ messages }, at) => messages.push(...messages.slice(at % messages.length, 40)),
  "a quote": ({ messages }) =>
    messages.push({ role: "user", content: JSON.stringify(messages.slice(0, 30)) }),
  "a tool": ({ tools }, at) =>
    tools.push({ function: { name: `f${at}`, description: "Use it. ".repeat(600) } }),
};

test("whatever changes in a history, and however it forks, what the server got and gave is on record", async () => {
  const answers = new Map();
  const { send, url, client, model, store } = await startProxy(({ body }) => ({
    body: answers.get(body.user),
  }));
  const edit = fc.option(fc.constantFrom(...Object.keys(EDITS)), { freq: 2 });
  const turn = fc.record({
    edit,
    at: fc.nat(),
    forks: fc.constantFrom(1, 1, 1, 3),
    pace: fc.constantFrom(1, 8),
  });
  let rollouts = 0;
  const property = fc.asyncProperty(fc.array(turn, { minLength: 6, maxLength: 10 }), async (turns) => {
    const id = `r${rollouts++}`;
    await client.createRollouts([{ rollout_id: id, input: 0 }]);
    const [{ request, response }] = [...conversationOf(25)].slice(-1);
    const history = { messages: request.messages, tools: [], ids: response.prompt_token_ids };
    model.calls.length = 0;
    for (const [n, { edit, at, forks, pace }] of turns.entries()) {
      const later = CALLS[3 * n];
      history.messages.push(...later.request.messages.slice(-pace));
      history.ids.push(...later.response.prompt_token_ids.slice(-200 * pace));
      EDITS[edit]?.(history, at);
      const calls = Array.from({ length: forks }, (_, fork) => {
        const [user, { tools }] = [`${n} ${fork}`, history];
        const messages = [...history.messages, { role: "user", content: user.repeat(3000 * fork) }];
        answers.set(user, JSON.stringify({ ...later.response, prompt_token_ids: [...history.ids, fork] }));
        return send("POST", `${rolloutUrls(url, id, true).openai}/chat/completions`, {
          body: { messages, tools, user },
        });
      });
      await Promise.all(calls);
    }
    const digestsOf = (calls) => calls.map((texts) => hash("sha1", texts.join())).sort();
    const recorded = Array.from(store.events.of(id), ({ data }) => [
      data.get("request").text,
      data.get("response").text,
    ]);
    expect(digestsOf(recorded)).toEqual(
      digestsOf(model.calls.map(({ raw, body }) => [raw, answers.get(body.user)])),
    );
  });
  await fc.assert(property, { seed: 32, numRuns: 15 * Number(process.env.REINS_FUZZ_SCALE ?? 1) });
});
