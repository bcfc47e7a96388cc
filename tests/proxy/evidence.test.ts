import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { deferred } from "../../src/scope/deferred.js";
import { NO_CALLS } from "../../src/scoring/calls.js";
import { completion, startModelServer } from "../support/model-server.js";
import { chatEvents, messageEvents } from "../support/model-streams.js";
import { bareReport } from "../support/reports.js";
import { startProxy, TRAINING } from "./rig.js";

const ok = { body: completion() };
const down = { status: 503, body: {} };
const never = () => new Promise(() => {});
const user = (content) => ({ role: "user", content });
const task = user("Solve this. ".repeat(50));
const title = { messages: [user("A title, please")] };
const failingIfAsked = ({ body }) => (body.fails ? down : ok);

test("a rollout with no events has no evidence", async () => {
  expect((await startProxy()).evidence()).toEqual(NO_CALLS);
});

describe("a failed call", () => {
  test("does not count if its profile calls it a side call, however often it is sent", async () => {
    const { chat, evidence } = await startProxy(failingIfAsked, { sideCalls: ["A title"] });
    await chat({ messages: [task] });
    for (let tries = 0; tries < 20; tries++) await chat({ ...title, fails: true });
    expect(evidence()).toMatchObject({ main: { ending: "whole" }, failed: null });
  });

  test.each([
    ["larger", [task], title.messages],
    ["smaller", title.messages, [task]],
  ])("is made good by its own conversation, and not by a %s one", async (_, other, own) => {
    const { chat, evidence } = await startProxy(failingIfAsked);
    await chat({ messages: other });
    await chat({ messages: own, fails: true });
    await chat({ messages: other });
    expect(evidence().failed.ending).toBe("model_error");
    await chat({ messages: [...own, user("Again")] });
    expect(evidence().failed).toBeNull();
  });

  test("is not made good by a twin that was already under way", async () => {
    const generation = deferred();
    const { chat, evidence, model } = await startProxy(({ body }) =>
      body.fails ? down : generation.promise,
    );
    const twin = chat({ messages: [task] });
    await expect.poll(() => model.calls).toHaveLength(1);
    await chat({ messages: [task], fails: true });
    generation.resolve(ok);
    await twin;
    expect(evidence().failed.ending).toBe("model_error");
  });

  test("is not forgotten among many others that were made good", async () => {
    const { chat, evidence } = await startProxy(failingIfAsked);
    const questions = Array.from({ length: 40 }, (_, number) => ({ messages: [user(`Question ${number}`)] }));
    for (const question of questions) await chat({ ...question, fails: true });
    for (const question of questions.slice(1)) await chat(question);
    expect(evidence().failed.ending).toBe("model_error");
  });

  test("is made good by an agent that puts the time in its instructions", async () => {
    const { chat, evidence } = await startProxy(failingIfAsked);
    const history = [task, { role: "assistant", content: "ok" }, user("On")];
    await chat({ messages: [{ role: "system", content: "It is 1" }, ...history], fails: true });
    await chat({ messages: [{ role: "system", content: "It is 2" }, ...history] });
    expect(evidence().failed).toBeNull();
  });

  test("is made good through a compaction", async () => {
    const { chat, evidence } = await startProxy(failingIfAsked);
    const [system, tools] = [{ role: "system", content: "Code" }, [{ function: { name: "bash" } }]];
    await chat({ tools, messages: [system, task], fails: true });
    await chat({ tools, messages: [system, user("So far")] });
    expect(evidence().failed).toBeNull();
  });

  test("is made good through a history that the server keeps", async () => {
    const rig = await startProxy(({ body }) =>
      body.fails ? down : { body: { object: "response", id: "r2", output: [] } },
    );
    for (const body of [{ input: "On", fails: true }, { input: "Go on" }])
      await rig.send("POST", `${rig.urls.openai}/responses`, {
        body: { ...body, previous_response_id: "r1" },
      });
    expect(rig.evidence().failed).toBeNull();
  });

  test("that cannot be translated is the agent's own only after an answer", async () => {
    const rig = await startProxy(undefined, { api: "chat" });
    const send = (more) =>
      rig.send("POST", `${rig.urls.anthropic}/v1/messages`, { body: { messages: [task], ...more } });
    await send({ container: "c" });
    expect(rig.evidence().failed.ending).toBe("call_not_translated");
    await send();
    await send({ container: "c" });
    expect(rig.evidence()).toMatchObject({ failed: null, main: { ending: "request_invalid" } });
  });

  test("adds up the silence that each impatient try met", async () => {
    const { chat, evidence, model } = await startProxy(never);
    for (const calls of [1, 2]) {
      const agent = new AbortController();
      const call = chat({}, agent.signal).catch(() => {});
      await expect.poll(() => model.calls).toHaveLength(calls);
      await sleep(200);
      agent.abort();
      await call;
      await expect.poll(() => evidence().calls).toBe(calls);
    }
    expect(evidence().failed.ending).toBe("abandoned");
    expect(evidence().failed.silent_ms).toBeGreaterThanOrEqual(398);
  });

  test("says so when a call met a pause or no server, though neither is an event", async () => {
    const { chat, client, evidence, records } = await startProxy(undefined, { isRegistered: true });
    await client.pauseProxy();
    await chat();
    expect(evidence().main.ending).toBe("model_paused");
    await client.forgetModels();
    await chat();
    expect([evidence().main.ending, evidence().calls, await records()]).toEqual(["model_unreachable", 0, []]);
  });

  test("says so when a call could not be recorded, until a later one is", async () => {
    const { chat, store, evidence } = await startProxy();
    const setGuard = (sql) => store.write(() => store.database.run(sql));
    await setGuard("CREATE TRIGGER full BEFORE INSERT ON activity BEGIN SELECT raise(ABORT, 'full'); END");
    expect([(await chat()).status, evidence().main.ending]).toEqual([503, "call_not_recorded"]);
    await setGuard("DROP TRIGGER full");
    expect([(await chat()).status, evidence().main.ending]).toEqual([200, "whole"]);
  });
});

describe("the judge", () => {
  const endingWith = (finish_reason) => ({
    body: { choices: [{ message: { content: "a" }, finish_reason }] },
  });
  async function startJudged(answer, rules) {
    const judge = await startModelServer(answer);
    const rig = await startProxy(undefined, { judge: { name: "j", url: judge.url }, ...rules });
    const ask = (key, body = {}) =>
      rig.send("POST", `${rig.urls.judge.openai}/chat/completions`, { body, headers: { "x-api-key": key } });
    return { ...rig, ask, scripts: rig.gateway.scriptsKey("a"), agent: rig.gateway.agentKey("a") };
  }

  test("must answer each of a check's questions", async () => {
    const { ask, scripts, evidence } = await startJudged(failingIfAsked);
    await ask(scripts, { messages: [user("Is it right?")], fails: true });
    await ask(scripts, { messages: [user("Is it clear?")] });
    expect(evidence()).toMatchObject({ failed: null, judge_failed: { ending: "model_error" } });
  });

  test.each([
    ["scripts", 100, "model_cut_short"],
    ["scripts", 1, undefined],
    ["agent", 100, undefined],
  ])(
    "whose answer to the %s is cut off at %d tokens has the failure %s",
    async (caller, max_tokens, ending) => {
      const rig = await startJudged(() => endingWith("length"));
      expect((await rig.ask(rig[caller], { max_tokens })).status).toBe(200);
      expect(rig.evidence().judge_failed?.ending).toBe(ending);
    },
  );

  test.each([{ callsMax: 1 }, { tokensMax: 5 }])(
    "holds the agent to %o on its own route, and no script",
    async (cap) => {
      const { ask, scripts, agent } = await startJudged(undefined, cap);
      const statuses = [];
      for (const key of [scripts, scripts, agent, agent, scripts]) statuses.push((await ask(key)).status);
      expect(statuses).toEqual([200, 200, 200, 402, 200]);
    },
  );
});

test.each([
  ["events", { events: 9999, bytes: 0 }],
  ["bytes", { events: 0, bytes: 2 ** 26 - 10 }],
])("an agent may post only so many %s, and a trainer any number", async (_, posted) => {
  const { store, send, urls, gateway } = await startProxy();
  await store.write(() => store.activities.amend("a", (activity) => Object.assign(activity, { posted })));
  const post = async (headers) =>
    (await send("POST", urls.events, { headers, body: { event_type: "note" } })).status;
  const agent = { "x-api-key": gateway.agentKey("a") };
  expect([await post(agent), await post(agent), await post()]).toEqual([200, 413, 200]);
});

describe("held time", () => {
  test("grows while a call waits for a Retry-After, and is kept", async () => {
    const limited = { status: 429, headers: { "retry-after-ms": "600" }, body: {} };
    const { chat, evidence, store } = await startProxy(({ number }) => (number ? ok : limited));
    const call = chat();
    await expect
      .poll(evidence, { interval: 10 })
      .toSatisfy(({ held_ms, calls }) => held_ms > 0 && calls === 0);
    await call;
    expect(store.activities.evidence("a").held_ms).toBeGreaterThanOrEqual(590);
  });

  test("is a rollout's only while none of its calls is at the server", async () => {
    const generation = deferred();
    const rig = await startProxy(() => generation.promise, { concurrency: 1 });
    await rig.client.createRollouts([{ rollout_id: "b", input: 0 }]);
    const calls = [rig.chat(), rig.chat()];
    await expect.poll(() => rig.client.proxyState()).toMatchObject({ inflight: 2 });
    calls.push(rig.send("POST", `${rig.urls.openai.replace("/a/", "/b/")}/chat/completions`, { body: {} }));
    const heldAtFirst = rig.evidence().held_ms;
    await expect.poll(() => rig.gateway.proxy.evidence("b").held_ms).toBeGreaterThan(100);
    expect(rig.evidence().held_ms).toBe(heldAtFirst);
    generation.resolve(ok);
    await Promise.all(calls);
  });
});

describe("caps", () => {
  test("hold against calls made at once", async () => {
    const { chat, model, evidence } = await startProxy(undefined, { callsMax: 3 });
    const answers = await Promise.all(Array.from({ length: 10 }, () => chat()));
    expect(answers.filter(({ status }) => status === 402)).toHaveLength(7);
    expect(model.calls).toHaveLength(3);
    expect(evidence()).toMatchObject({ calls: 3, cap: "max_calls", main: { ending: "whole" } });
  });

  test("are not used up by an outage", async () => {
    const { chat, evidence } = await startProxy(failingIfAsked, { callsMax: 1 });
    await chat({ fails: true });
    expect([(await chat()).status, evidence().cap]).toEqual([200, null]);
  });

  test.each([{ tokensMax: 5 }, { tokenBudget: 5 }])(
    "%o holds though the server reports no usage",
    async (rules) => {
      const { chat, evidence } = await startProxy(
        () => ({ body: { ...completion(), usage: undefined } }),
        rules,
      );
      expect([(await chat()).status, (await chat()).status, evidence().prompt_tokens]).toEqual([200, 402, 0]);
    },
  );
});

test("Anthropic's compaction is counted", async () => {
  const events = messageEvents({ text: "ok" });
  events.at(-2).usage.iterations = [
    { type: "compaction", input_tokens: 1000, output_tokens: 50 },
    { type: "message", input_tokens: 2, cache_read_input_tokens: 10, output_tokens: 3 },
  ];
  const rig = await startProxy(() => ({ events }));
  await rig.send("POST", `${rig.urls.anthropic}/v1/messages`, { body: { stream: true } });
  expect(rig.evidence()).toMatchObject({ prompt_tokens: 1012, completion_tokens: 53 });
});

test("a server that refuses to be asked for a stream's usage is asked without", async () => {
  const refusal = { status: 422, body: { detail: [{ loc: ["body", "stream_options"] }] } };
  const { chat } = await startProxy(({ body }) =>
    body.stream_options ? refusal : { events: chatEvents({ text: "a" }) },
  );
  expect((await chat({ stream: true })).status).toBe(200);
});

describe("Agent Lightning's triplets", () => {
  const types = async ({ client }) =>
    (await client.listEvents("a", { format: "triplet" })).map(({ event_type }) => event_type);

  test.each([
    ["agent", ["model_request"]],
    ["infrastructure", []],
  ])("of a rollout that failed by the %s are %j", async (fault, expected) => {
    const rig = await startProxy(undefined, { training: TRAINING });
    await rig.chat();
    await rig.store.write(() =>
      rig.store.endings.end(rig.store.rollouts.head("a"), bareReport("failed", "x", { fault })),
    );
    expect([await types(rig), (await rig.records()).length]).toEqual([expected, 1]);
  });

  test("of a cancelled rollout are none", async () => {
    const rig = await startProxy(undefined, { training: TRAINING });
    await rig.chat();
    await rig.client.cancelRollout("a");
    expect(await types(rig)).toEqual([]);
  });

  test("are neither added to nor replaced by what an agent posts", async () => {
    const rig = await startProxy(undefined, { training: TRAINING });
    await rig.chat();
    const response = { prompt_token_ids: [1, 2], choices: [{ token_ids: [666] }] };
    const headers = { "x-api-key": rig.gateway.agentKey("a") };
    await rig.send("POST", rig.urls.events, {
      headers,
      body: { event_type: "model_request", data: { response } },
    });
    const triplets = await rig.client.listEvents("a", { format: "triplet" });
    expect(triplets.map(({ data }) => data.get("response_token_ids").value())).toEqual([[3, 4, 5]]);
  });

  test("have SGLang's token ids", async () => {
    const choice = { message: {}, prompt_token_ids: [1], response_token_ids: [2] };
    const rig = await startProxy(() => ({ body: { choices: [choice] } }), { training: TRAINING });
    await rig.chat();
    const [{ data }] = await rig.client.listEvents("a", { format: "triplet" });
    expect(data.value()).toMatchObject({ prompt_token_ids: [1], response_token_ids: [2] });
    expect(rig.evidence().calls_without_token_ids).toBe(0);
  });

  test("have the routed experts, which the agent does not get", async () => {
    const body = completion();
    body.choices[0].routed_experts = "AAEC";
    const rig = await startProxy(() => ({ body }), { training: { ...TRAINING, includeRoutedExperts: true } });
    expect([(await rig.chat()).json(), rig.model.calls[0].body.return_routed_experts]).toEqual([
      completion(),
      true,
    ]);
    const read = async (query) =>
      (await rig.send("GET", `/api/rollouts/a/events?${query}`)).json()[0].data.routed_experts;
    expect([await read("format=triplet"), await read("include_routed_experts=false")]).toEqual([
      "AAEC",
      undefined,
    ]);
  });
});
