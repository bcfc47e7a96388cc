import { createHash } from "node:crypto";
import fc from "fast-check";
import { expect, test } from "vitest";
import { lengthOf, NEW } from "../../src/store/delta.js";
import { Matcher } from "../../src/store/matcher.js";

const noise = (seed, outputLength) => createHash("shake128", { outputLength }).update(String(seed)).digest();
const piecesOf = (target, base) => new Matcher(base).piecesOf(target, { start: 0, end: base.length });

test("the pieces make up the target, whatever the likely ends are", () => {
  const stretch = fc.oneof(
    fc.tuple(fc.nat(3), fc.nat(3000)).map(([seed, length]) => noise(seed, length)),
    fc.nat(3000).map((length) => Buffer.alloc(length)),
  );
  const bytes = fc.array(stretch, { maxLength: 6 }).map((parts) => Buffer.concat(parts));
  const property = fc.property(bytes, bytes, fc.nat(), fc.nat(), (base, target, a, b) => {
    const [start, end] = [a, b].map((at) => at % (base.length + 1)).sort((x, y) => x - y);
    let at = 0;
    const parts = new Matcher(base).piecesOf(target, { start, end }).map(({ from, length }) => {
      at += length;
      return from === NEW ? target.subarray(at - length, at) : base.subarray(from, from + length);
    });
    expect([at, Buffer.concat(parts).equals(target)]).toEqual([target.length, true]);
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test("thousands of short matches make few pieces, and do not hide a long one after them", () => {
  const [shorts, history] = [
    Array.from({ length: 3000 }, (_, n) => noise(n, 200)),
    noise("history", 100_000),
  ];
  const base = Buffer.concat([history, ...shorts]);
  const pieces = piecesOf(Buffer.concat([...shorts.toReversed(), history, noise("new", 500)]), base);
  expect(pieces.length).toBeLessThan(100);
  expect(lengthOf({ pieces: pieces.filter(({ from }) => from === 0) })).toBeGreaterThanOrEqual(
    history.length,
  );
});
