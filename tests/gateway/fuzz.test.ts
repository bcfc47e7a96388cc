import fc from "fast-check";
import { expect, test } from "vitest";
import { startProxy, TRAINING } from "../proxy/rig.js";
import { agent } from "../support/acp.js";
import { startServe } from "../support/gateway.js";
import { sse, startModelServer } from "../support/model-server.js";
import { chatEvents, messageEvents, responseEvents } from "../support/model-streams.js";

const SCALE = Number(process.env.REINS_FUZZ_SCALE ?? 1);
const seed = Number(process.env.REINS_SEED ?? 1);

const NUMBERS = [0, 1, 2, 100, -1, 0.5, 2 ** 31, 2 ** 53 - 1, 1 - 2 ** 53, 1e308, -1e308];
const TEXTS = [
  "a",
  "a",
  "a",
  "b",
  "",
  "0",
  "reward",
  "model_request",
  "gateway",
  "%_\\'\"",
  "\ud800",
  "\0",
  "x".repeat(600),
];
const NAMES =
  "value response choices usage message delta logprobs content index text token_ids prompt_token_ids tool_calls stream stream_options messages request error type __proto__".split(
    " ",
  );

const { anything } = fc.letrec((tie) => ({
  anything: fc.oneof(
    { maxDepth: 3 },
    fc.constantFrom(null, true, ...NUMBERS, ...TEXTS),
    fc.array(tie("anything"), { maxLength: 2 }),
    fc.dictionary(fc.constantFrom(...NAMES), tie("anything"), { maxKeys: 5 }),
  ),
}));

const mostly = (usual, rare) => fc.oneof({ weight: 30, arbitrary: usual }, { weight: 1, arbitrary: rare });

/** Values that mostly fit a JSON Schema, so that they get past the validation and into the handler. */
function fitting(schema = {}) {
  const choices = schema.anyOf ?? schema.oneOf;
  if (choices) return fc.oneof(...choices.map(fitting));
  const { type, properties, required = [], items, minimum = -Infinity, maximum = Infinity } = schema;
  const numbers = NUMBERS.filter((number) => number >= minimum && number <= maximum);
  const fields = Object.entries(properties ?? {}).map(([name, field]) => [name, fitting(field)]);
  const byType = {
    null: () => fc.constant(null),
    boolean: () => fc.boolean(),
    string: () => fc.constantFrom(...(schema.enum ?? TEXTS)),
    number: () => fc.constantFrom(...numbers),
    integer: () => fc.constantFrom(...numbers.filter(Number.isInteger)),
    array: () => fc.array(fitting(items), { maxLength: 2 }),
    object: () =>
      properties
        ? fc.record(Object.fromEntries(fields), { requiredKeys: required })
        : fc.dictionary(fc.constantFrom(...NAMES), anything),
  };
  return byType[type] ? mostly(byType[type](), anything) : anything;
}

function requestsTo(template, method, { parameters, requestBody }, sessionId) {
  const known = {
    id: template.includes("sessions") ? [sessionId] : ["a", "a", "b"],
    mode: ["train", "val"],
    call: ["m:generateContent", "m:countTokens"],
    attempt: ["0"],
  };
  const odd = fc.constantFrom("%", "%ff", "%00", "..%2F..", "x".repeat(2000));
  const segments = parameters
    .filter((parameter) => parameter.in === "path")
    .map(({ name }) => mostly(fc.constantFrom(...(known[name] ?? ["a", "0", "stdout", "gateway"])), odd));
  const inQuery = parameters.filter((parameter) => parameter.in === "query");
  const query = fc.record(Object.fromEntries(inQuery.map(({ name, schema }) => [name, fitting(schema)])), {
    requiredKeys: [],
  });
  const body = fitting(requestBody?.content["application/json"].schema ?? { type: "object" });
  return fc.tuple(fc.tuple(...segments), query, body).map(([values, search, value]) => {
    const [rest, pairs] = [
      [...values],
      Object.entries(search).map(([name, given]) => [
        name,
        typeof given === "object" ? JSON.stringify(given) : given,
      ]),
    ];
    const path = `${template.replace(/\{\w+\}/g, () => rest.shift())}?${new URLSearchParams(pairs)}`;
    return {
      template,
      method: method.toUpperCase(),
      path,
      body: method === "get" ? undefined : JSON.stringify(value),
    };
  });
}

test("no request to any route gives a 500 or stops the gateway", { timeout: 0 }, async () => {
  const model = await startModelServer(({ raw }) => ({ body: raw }));
  const { send, client, output } = await startServe({
    args: ["--model", "m", "--acp-agent", `coder='${agent().join("' '")}'`],
  });
  const session = (await send("POST", "/api/reins/sessions", { body: { agent: "coder" } })).json();
  const { paths } = (await send("GET", "/openapi.json")).json();
  const requests = Object.entries(paths).flatMap(([template, operations]) =>
    Object.entries(operations).map(([method, operation]) =>
      requestsTo(template, method, operation, session.id),
    ),
  );
  const accepted = new Set();
  for (const [count, { template, method, path, body }] of fc
    .sample(fc.oneof(...requests), { seed, numRuns: 2000 * SCALE })
    .entries()) {
    if (count % 20 === 0) {
      if (count % 200 === 0) await client.deleteRollout("a");
      await client.createRollouts([{ rollout_id: "a", input: count }]);
      await client.registerModels([{ model: "m", endpoint: model.url }]);
      await client.resumeProxy();
    }
    const { status } = await send(method, path, { body });
    expect(status, `${method} ${path} ${body}\n${output.stderr}`).not.toBe(500);
    // After a pause that does not drain, calls wait for the resume.
    if (body?.includes('"drain":false')) await client.resumeProxy();
    if (status < 300) accepted.add(`${method} ${template}`);
  }
  expect(output.stderr).not.toContain('"level":"error"');
  expect(accepted.size).toBeGreaterThan(0.8 * requests.length);
});

/** The same value with one part of it replaced. */
function damaged(value, [step, ...rest], replacement) {
  const keys = typeof value === "object" && value !== null ? Object.keys(value) : [];
  if (step === undefined || keys.length === 0) return replacement;
  const key = keys[step % keys.length];
  return Object.assign(Array.isArray(value) ? [...value] : { ...value }, {
    [key]: damaged(value[key], rest, replacement),
  });
}

test.each([undefined, TRAINING])(
  "whatever a model server streams or answers, the call is recorded (training: %j)",
  { timeout: 0 },
  async (training) => {
    const tool = { name: "add", input: { a: 1 } };
    const dialects = [
      ["openai", "chat/completions", chatEvents({ tool })],
      ["openai", "responses", responseEvents({ tool })],
      ["anthropic", "v1/messages", messageEvents({ tool })],
    ];
    let reply = {};
    const { send, urls, store, client } = await startProxy(() => reply, { training, tokenBudget: 2 ** 53 });
    const cases = fc.tuple(
      fc.constantFrom(...dialects),
      fc.array(fc.nat(), { minLength: 1, maxLength: 6 }),
      anything,
      fc.boolean(),
    );
    for (const [count, [[vendor, path, events], steps, replacement, isStream]] of fc
      .sample(cases, { seed, numRuns: 300 * SCALE })
      .entries()) {
      const sent = damaged(events, steps, replacement).map((event) => event ?? "null");
      reply = isStream
        ? { events: [], body: sse(...sent) }
        : { body: JSON.stringify(sent[steps[0] % sent.length]) };
      const answer = await send("POST", `${urls[vendor]}/${path}`, { body: { stream: true } }).catch(
        () => ({}),
      );
      expect([answer.status === 500, store.activities.evidence("a").calls], JSON.stringify(reply)).toEqual([
        false,
        count + 1,
      ]);
    }
    expect((await client.listEvents("a", { format: "triplet" })).length).toBeGreaterThan(0);
  },
);
