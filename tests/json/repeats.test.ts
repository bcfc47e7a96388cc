import fc from "fast-check";
import { expect, test } from "vitest";
import { JSON_VALUES_MAX, JSON_WIDTH_MAX } from "../../src/json/json-scanner.js";
import { JSON_DEPTH_MAX, parseOrUndefined, RawJson } from "../../src/json/raw-json.js";
import { spanOf } from "../../src/store/spans.js";

const parse = (text, ...repeats) => parseOrUndefined(Buffer.from(text), repeats);
const repeatOf = (start, length) => ({ start, length, checked: new Map() });

const ITEMS = {
  ids: "12345,",
  "spaced ids": "12345, ",
  "short messages": '{"role":"user","content":"Go on"},',
  "long messages": `{"role":"user","content":[{"text":"${"word\\n".repeat(40)}"}]},\n`,
};

test.for(Object.keys(ITEMS))("%s are checked only the first time that they are repeated", (kind) => {
  const bytes = Buffer.from(` {"list":[${ITEMS[kind].repeat(2000)}0]}`);
  const repeat = repeatOf(40, bytes.length - 80);
  expect(parse(bytes, repeat)).toBeDefined();
  bytes.fill(0, 400, bytes.length - 400);
  expect([parse(bytes, repeat)?.kind, parse(bytes)]).toEqual(["object", undefined]);
});

test("a document is judged as it is without its repeat, whatever stands around that", () => {
  const item = fc.constantFrom(...Object.values(ITEMS));
  const near = fc.integer({ min: -12, max: 12 });
  const edit = fc.record({
    isAtEnd: fc.boolean(),
    distance: fc.nat(12),
    byte: fc.constantFrom(...'0-,:"\\[]{} '),
  });
  const property = fc.property(
    item,
    item,
    near,
    near,
    fc.array(edit, { minLength: 1 }),
    (a, b, from, to, edits) => {
      const [first, second] = [a, b].map((each) => each.repeat(Math.ceil(3000 / each.length)));
      const text = `{"before":"........","a":[${first}0],"b":[${second}${second}0],"after":"........"}`;
      const [start, end] = [26 + from, text.length - second.length - 22 + to];
      const repeat = repeatOf(start, end - start);
      parse(text, repeat);
      expect(repeat.checked.size).toBeGreaterThanOrEqual(2);
      for (const { isAtEnd, distance, byte } of edits) {
        const changed = Buffer.from(text);
        changed.write(byte, isAtEnd ? end + distance : start - 1 - distance);
        const [remembered, afresh] = [parse(changed, repeat), parse(changed)];
        expect(remembered?.get("b")?.text).toBe(afresh?.get("b")?.text);
      }
    },
  );
  fc.assert(property, { seed: 1, numRuns: 200 });
});

test("repeated items count toward the width of their list", () => {
  const ids = "1,".repeat(JSON_WIDTH_MAX - 10);
  const repeat = repeatOf(1 + 5, ids.length);
  for (let times = 0; times < 2; times++) RawJson.parseBytes(Buffer.from(`{"a":[${ids}1]}`), [repeat]);
  expect(() => RawJson.parseBytes(Buffer.from(`{"a":[${ids}${"1,".repeat(10)}1]}`), [repeat])).toThrow(
    "more than",
  );
});

test("the values inside repeated items count toward the limit of their document", () => {
  const item = `[${"1,".repeat(998)}1],`;
  const items = item.repeat(JSON_VALUES_MAX / 1000 - 5);
  const repeat = repeatOf(6, items.length);
  RawJson.parseBytes(Buffer.from(`{"a":[${items}1]}`), [repeat]);
  expect(() => RawJson.parseBytes(Buffer.from(`{"a":[${items}${item.repeat(10)}1]}`), [repeat])).toThrow(
    "more than",
  );
});

test("repeated items that have moved deeper are checked again", () => {
  const nested = "[".repeat(JSON_DEPTH_MAX - 2) + "]".repeat(JSON_DEPTH_MAX - 2);
  const items = `${nested},`.repeat(20);
  const repeat = repeatOf(6, items.length);
  expect(parse(`{"a":[${items}0]}`, repeat)).toBeDefined();
  expect(parse(`{"":[[${items}0]]}`, repeat)).toBeUndefined();
});

test("what is learnt of one longer span says nothing of another that began as it did", () => {
  const start = "1,".repeat(3000);
  const [good, bad] = [`${start}${"2,".repeat(3000)}`, `${start}${"x,".repeat(3000)}`];
  const shorter = spanOf(Buffer.from(start), { start: 6, length: start.length });
  const [one, other] = [good, bad].map((items) =>
    spanOf(Buffer.from(items), { start: 6, length: items.length }, shorter),
  );
  expect(parse(`{"a":[${good}0]}`, one)).toBeDefined();
  expect(parse(`{"a":[${bad}0]}`, other)).toBeUndefined();
});
