import fc from "fast-check";
import { expect, test } from "vitest";
import { indented } from "../../web/parts/indented.js";

test("it lays JSON out as JSON.stringify does", () => {
  const property = fc.property(
    fc.jsonValue({ maxDepth: 4 }),
    (value) => indented(JSON.stringify(value)) === JSON.stringify(value, null, 2),
  );
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test("it changes no number and no order", () => {
  expect(indented('{"2":107505301260286111,"1":1.0}')).toBe('{\n  "2": 107505301260286111,\n  "1": 1.0\n}');
});
