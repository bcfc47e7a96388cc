import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { RawJson, stringify } from "../../src/json/raw-json.js";
import { Conversation } from "../../src/trajectory/conversation.js";
import { allSequences, conversationOf, recordCall } from "../support/calls.js";
import { openStore } from "../support/store.js";

const create = (store, id) =>
  store.write(() => store.rollouts.create([{ rollout_id: id, input: RawJson.of(0) }]));

async function readings(events) {
  const conversation = new Conversation();
  const steps = Array.from(events(), (event) => conversation.add(event));
  const sequences = await allSequences(events);
  return stringify({ steps, histories: conversation.histories(), sequences });
}

const image = { role: "user", content: [{ type: "image_url", image_url: { url: "data:a" } }] };
/** Each changes a call, and whatever later calls repeat of it. */
const CHANGES = {
  none() {},
  "a message": ({ messages }, at) =>
    Object.assign(messages[1 + (at % (messages.length - 1))], { content: `É ${at}` }),
  "a token": ({ ids }, at) => ids.splice(at % ids.length, 1, 7),
  "the last token": ({ ids }) => ids.splice(-1, 1, 7),
  "an image": ({ messages }) => messages.push(image),
  "a prefill": ({ messages }) => messages.push({ role: "assistant", content: "So" }),
  "a trim": ({ messages, ids }) => [messages.splice(1, 2), ids.splice(5, 200)],
  "a quote": ({ messages }) => messages.unshift({ role: "system", content: JSON.stringify(messages) }),
};

test("reading only what each call adds gives what reading it whole does", async () => {
  const store = openStore();
  const turn = fc.record({
    change: fc.oneof(fc.constant("none"), fc.constant("none"), fc.constantFrom(...Object.keys(CHANGES))),
    at: fc.nat(5000),
    after: fc.constantFrom(
      "go on",
      "go on",
      "go on",
      "ask again",
      "ask again alike",
      "a side call",
      "two choices",
    ),
  });
  let rollouts = 0;
  await fc.assert(
    fc.asyncProperty(fc.array(turn, { minLength: 4, maxLength: 10 }), async (turns) => {
      const id = `r${rollouts++}`;
      await create(store, id);
      const [start, ...later] = [...conversationOf(8 + turns.length + 1)].slice(8);
      const history = structuredClone({
        messages: start.request.messages,
        ids: start.response.prompt_token_ids,
      });
      const send = (...choices) =>
        recordCall(store, id, {
          request: { messages: history.messages },
          response: { choices, prompt_token_ids: history.ids },
        });
      for (const [n, { change, at, after }] of turns.entries()) {
        const [{ request, response }, [other]] = [later[n], start.response.choices];
        const [choice] = response.choices;
        if (after.startsWith("ask again")) await send(after === "ask again" ? other : choice);
        await send(choice, ...(after === "two choices" ? [other] : []));
        if (after === "a side call") await recordCall(store, id, [...conversationOf(1)][0]);
        history.messages.push({ ...choice.message }, { ...request.messages.at(-1) });
        history.ids.push(...choice.token_ids);
        CHANGES[change](history, at);
        history.ids.push(...response.prompt_token_ids.slice(-200));
      }
      const whole = () => Array.from(store.events.of(id), (event) => ({ ...event, growth: undefined }));
      expect(await readings(() => store.events.of(id))).toBe(await readings(whole));
    }),
    { seed: 32, numRuns: 40 * Number(process.env.REINS_FUZZ_SCALE ?? 1) },
  );
});

test("once a conversation is long, none of its calls is read whole", async () => {
  const store = openStore();
  await create(store, "a");
  for (const call of conversationOf(40)) await recordCall(store, "a", call);
  const whole = [];
  await readings(function* () {
    for (const event of store.events.of("a"))
      yield Object.create(event, { data: { get: () => whole.push(event.seq) && event.data } });
  });
  expect(Math.max(...whole)).toBeLessThan(10);
});

test("the calls of a conversation of many turns are read back byte for byte", async () => {
  const store = openStore();
  const calls = [...conversationOf(80)];
  await create(store, "a");
  for (const call of calls) await recordCall(store, "a", call);
  const areSame = Array.from(store.events.of("a"), ({ data }, at) => data.text === stringify(calls[at]));
  expect(areSame).toEqual(calls.map(() => true));
});

test("a call reads no earlier one from the disk, though a time's first and last digits had stayed the same by chance", async () => {
  const store = openStore();
  const [{ request, response }] = [...conversationOf(30)].slice(-1);
  await create(store, "a");
  const get = vi.spyOn(store.database, "get");
  for (const time of [1112111, 1113111, 2224222]) await recordCall(store, "a", { request, time, response });
  expect(get.mock.calls.filter(([sql]) => sql.includes("delta"))).toEqual([]);
});

test("nor does one whose history begins with text that repeats itself", async () => {
  const store = openStore();
  const [{ request, response }] = [...conversationOf(30)].slice(-1);
  await create(store, "a");
  const get = vi.spyOn(store.database, "get");
  for (const time of [1, 2, 3, 4])
    await recordCall(store, "a", { rule: `${time}${"=".repeat(200)}`, request, response });
  expect(get.mock.calls.filter(([sql]) => sql.includes("delta"))).toEqual([]);
});

test("one byte that changes deep in a history is on record", async () => {
  const store = openStore();
  const calls = [...conversationOf(30)].slice(-4);
  calls[3].response.prompt_token_ids[3000] ^= 1;
  await create(store, "a");
  for (const call of calls) await recordCall(store, "a", call);
  expect([...store.events.of("a")].at(-1).data.text).toBe(stringify(calls[3]));
});

test("with many long conversations at once, a call reads no earlier one from the disk", async () => {
  const store = openStore();
  const calls = [...conversationOf(103)].slice(-3);
  const ids = Array.from({ length: 120 }, (_, n) => `r${n}`);
  for (const id of ids) await create(store, id);
  for (const call of calls.slice(0, 2)) for (const id of ids) await recordCall(store, id, call);
  const get = vi.spyOn(store.database, "get");
  for (const id of ids) await recordCall(store, id, calls[2]);
  expect(get.mock.calls.filter(([sql]) => sql.includes("delta"))).toEqual([]);
  expect([...store.events.of("r0")].at(-1).data.text).toBe(stringify(calls[2]));
});
