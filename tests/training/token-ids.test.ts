import fc from "fast-check";
import { expect, test } from "vitest";
import { RawJson } from "../../src/json/raw-json.js";
import { TokenIds } from "../../src/proxy/token-servers/token-ids.js";

/** Each begins or ends with the digits of another. */
const id = fc.constantFrom(0, 1, 10, 11, 101, 110, 151_101);
const some = fc.oneof(fc.array(id, { maxLength: 6 }), fc.array(id, { minLength: 500, maxLength: 700 }));
const idsOf = (ids, space) => TokenIds.in(RawJson.parseBytes(Buffer.from(JSON.stringify(ids, null, space))));
const listed = (ids) => ids.json.value();

function sharedStart(a, b) {
  const differing = a.findIndex((each, at) => each !== b[at]);
  return differing < 0 ? a : a.slice(0, differing);
}

test("ids that stay digits are compared, cut and counted as lists of numbers are", () => {
  const spaces = fc.constantFrom(undefined, 1, "\t");
  const property = fc.property(some, id, id, some, spaces, (start, one, other, end, space) => {
    const [a, b] = [one, other].map((middle) => [...start, middle, ...end]);
    const [ids, others] = [idsOf(a, space), idsOf(b)];
    const shared = ids.sharedStart(others);
    expect(listed(shared)).toEqual(sharedStart(a, b));
    expect(listed(ids.sharedEnd(others))).toEqual(sharedStart(a.toReversed(), b.toReversed()).toReversed());
    expect([shared.count(), shared.isEmpty]).toEqual([listed(shared).length, listed(shared).length === 0]);
    expect(listed(shared.followedBy(ids.after(shared)))).toEqual(a);
    expect(listed(ids.followedBy(others))).toEqual([...a, ...b]);
    expect([ids.equals(others), ids.startsWith(idsOf([...start, other]))]).toEqual(
      Array(2).fill(one === other),
    );
    expect([ids.count(), ids.last]).toEqual([a.length, a.at(-1)]);
    expect(ids.countOf(other)).toBe(a.filter((each) => each === other).length);
    expect(listed(ids.throughLast(one))).toEqual(a.slice(0, a.lastIndexOf(one) + 1));
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test("a list with anything but an id in it, at any place, gives no ids", () => {
  const intruder = fc.constantFrom(-1, 1.5, 1e30, "1", null, [1], {});
  const property = fc.property(some, intruder, some, (start, value, end) => {
    expect(idsOf([...start, value, ...end])).toBeUndefined();
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
  for (const value of [[], 123, "123", { 0: 1 }]) expect(idsOf(value)).toBeUndefined();
});
