import fc from "fast-check";
import { expect, test } from "vitest";
import { RawJson, stringify } from "../../src/json/raw-json.js";
import { Store } from "../../src/store/store.js";
import { conversationOf, recordCall } from "../support/calls.js";
import { openStore } from "../support/store.js";

const create = (store, id) =>
  store.write(() => store.rollouts.create([{ rollout_id: id, input: RawJson.of(0) }]));
const texts = (store, id, skip) => Array.from(store.events.of(id, undefined, skip), ({ data }) => data.text);

test("calls are read back byte for byte, from any place, whatever each changed", async () => {
  const store = openStore();
  // Another process on the folder, which has none of the records in memory.
  const other = new Store(store.folder);
  const piece = fc
    .tuple(fc.string({ unit: "grapheme", minLength: 1 }), fc.nat(300))
    .map(([text, times]) => text.repeat(times));
  const edit = fc.record({
    at: fc.nat(12),
    removed: fc.nat(2),
    added: fc.array(piece, { maxLength: 3 }),
    isOther: fc.boolean(),
  });
  let rollouts = 0;
  await fc.assert(
    fc.asyncProperty(fc.array(edit, { maxLength: 20, size: "max" }), fc.nat(20), async (edits, skip) => {
      const id = `r${rollouts++}`;
      await create(store, id);
      const [contents, sent] = [[], []];
      for (const { at, removed, added, isOther } of edits) {
        contents.splice(at, removed, ...added);
        const data = { request: { messages: contents.map((content) => ({ content })) }, response: {} };
        sent.push(stringify(data));
        await recordCall(isOther ? other : store, id, data);
      }
      expect([texts(store, id), texts(other, id, skip)]).toEqual([sent, sent.slice(skip)]);
    }),
    { seed: 1, numRuns: 100 },
  );
  other.close();
});

test("a conversation takes little more room than its last call, through side calls and a changing header", async () => {
  const store = openStore();
  await create(store, "a");
  let last = "";
  for (const [turn, call] of [...conversationOf(60)].entries()) {
    call.request.messages[0] = { role: "system", content: `Request ${turn}` };
    await recordCall(store, "a", call);
    await recordCall(store, "a", { request: { messages: [{ content: "Title?" }] }, response: {} });
    last = stringify(call);
  }
  const { bytes } = store.database.get(
    "SELECT sum(length(data) + ifnull(length(delta), 0)) AS bytes FROM events",
  );
  expect(texts(store, "a", 118)[0]).toBe(last);
  expect(bytes).toBeLessThan(3 * last.length);
});
