import fc from "fast-check";
import { expect, test } from "vitest";
import { RawJson } from "../../src/client/index.js";
import { listAnswer } from "../../src/http/answers.js";
import { startTestGateway } from "../support/gateway.js";

test("users' JSON comes back as it was sent, but for NaN", async () => {
  const { send } = await startTestGateway();
  const exact = '{"2": 107505301260286111, "1": [1.0, 1e2, "NaN", NaN]}';
  const returned = exact.replace(", NaN", ", null");
  await send("POST", "/api/rollouts", {
    body: `\ufeff[{"rollout_id":"a","input":${exact},"metadata":{"9":${exact}}}]`,
  });
  await send("POST", "/api/rollouts/a/attempt/0/events", { body: `{"event_type":"note","data":${exact}}` });
  const { text } = await send("GET", "/api/rollouts/a");
  expect(text).toContain(`"input":${returned},`);
  expect(text).toContain(`"metadata":{"batch_idx":null,"sample_idx_in_batch":null,"9":${returned}}`);
  expect((await send("GET", "/api/rollouts/a/events")).text).toContain(`"data":${returned}}`);
});

test("typed fields take Python's strings, and an empty id is generated", async () => {
  const { send } = await startTestGateway();
  const body = [
    {
      rollout_id: "",
      input: 0,
      is_train: "false",
      config: { timeout_seconds: "12" },
      metadata: { batch_idx: "3" },
    },
  ];
  expect((await send("POST", "/api/rollouts", { body })).json()).toMatchObject([
    {
      rollout_id: expect.stringMatching(/^[\da-f]{32}$/),
      is_train: false,
      config: { timeout_seconds: 12 },
      metadata: { batch_idx: 3 },
    },
  ]);
});

test.each(["../../etc/passwd", "a b?c#d", "50%2F", "100%", "你好", "CON"])(
  "the id %j is only an id",
  async (id) => {
    const { client } = await startTestGateway();
    await client.createRollouts([{ rollout_id: id, input: new RawJson("107505301260286111") }]);
    await client.postEvent(id, "reward", { value: 1 });
    expect(await client.getRollout(id)).toMatchObject({
      rollout_id: id,
      input: { text: "107505301260286111" },
    });
    expect(await client.listEvents(id)).toMatchObject([{ rollout_id: id }]);
    await client.deleteRollout(id);
    expect(await client.getRollout(id)).toBeUndefined();
  },
);

test("a batch of 10,000 comes back whole and in order", async () => {
  const { client } = await startTestGateway();
  const numbers = Array.from({ length: 10_000 }, (_, index) => index);
  const inputsOf = (rollouts) => rollouts.map(({ input }) => input.value());
  expect(inputsOf(await client.createRollouts(numbers.map((input) => ({ input }))))).toEqual(numbers);
  expect(inputsOf(await client.listRollouts(["queuing"], { limit: 20_000 }))).toEqual(numbers);
  expect(await client.listRollouts(["queuing"])).toHaveLength(500);
});

test("a batch stores what its items would, sent one by one", async () => {
  const [together, apart] = [await startTestGateway(), await startTestGateway()];
  const item = fc.record(
    {
      rollout_id: fc.constantFrom("a", "1", "__proto__", '"\\', "é😀"),
      input: fc.constantFrom(null, 1, { q: "a" }),
      is_train: fc.constantFrom(true, "no"),
      config: fc.constantFrom(null, { timeout_seconds: 5 }, { k8s: { job_template: "t" } }),
      metadata: fc.constantFrom(null, {}, { batch_idx: 2 }),
    },
    { requiredKeys: ["rollout_id", "input"] },
  );
  const timeless = ({ status, ...rest }) => ({ ...rest, state: status.state });
  async function outcome({ send, client }, batches) {
    const answered = [];
    for (const body of batches) answered.push(...(await send("POST", "/api/rollouts", { body })).json());
    const stored = (await send("GET", "/api/rollouts?state_in=queuing")).json();
    // One stays, for the next batch to find.
    for (const { rollout_id } of stored.slice(1)) await client.deleteRollout(rollout_id);
    return [answered.map(timeless), stored.map(timeless)];
  }
  const property = fc.asyncProperty(fc.array(item, { maxLength: 8 }), async (items) => {
    const singly = items.map((one) => [one]);
    expect(await outcome(together, [items])).toEqual(await outcome(apart, singly));
  });
  await fc.assert(property, { seed: 1, numRuns: 60 });
});

test("a rollout that is deleted and created again has none of its old events", async () => {
  const { client } = await startTestGateway();
  await client.createRollouts([{ rollout_id: "a", input: 0 }]);
  await client.postEvent("a", "reward", { value: 1 });
  await client.deleteRollout("a");
  await client.createRollouts([{ rollout_id: "a", input: 0 }]);
  expect(await client.listEvents("a")).toEqual([]);
});

test("the OpenAPI description is made from the schemas", async () => {
  const { send } = await startTestGateway();
  const { paths } = (await send("GET", "/openapi.json", { headers: {} })).json();
  const { post, get } = paths["/api/rollouts"];
  expect(post.requestBody.content["application/json"].schema.items).toMatchObject({
    required: ["input"],
    properties: { is_train: { type: "boolean" } },
  });
  expect(get.parameters).toMatchObject([
    { name: "state_in", required: true },
    { name: "limit", required: false, schema: { type: "integer" } },
  ]);
});

test.for(["a/b", "50% off?", "%41", "é #1"])("the id %j is found by its encoded path", async (id) => {
  const { client, send } = await startTestGateway();
  await client.createRollouts([{ rollout_id: id, input: 1 }]);
  const path = `/api/rollouts/${encodeURIComponent(id)}`;
  expect((await send("GET", `${path}?unused=%`)).json().rollout.rollout_id).toBe(id);
  expect(await send("HEAD", path)).toMatchObject({ status: 200, text: "" });
  expect((await send("GET", `${path}%`)).status).toBe(404);
});

test("an answer that fails half way is broken off, and the gateway goes on", async () => {
  function* items() {
    yield* Array(3).fill("x".repeat(100_000));
    throw new Error("the disk failed");
  }
  const moreRoutes = [{ method: "GET", path: "/half", summary: "", handle: () => listAnswer(items()) }];
  const { send } = await startTestGateway({ moreRoutes });
  await expect(send("GET", "/half")).rejects.toThrow();
  expect((await send("GET", "/healthz")).status).toBe(200);
});
