import fc from "fast-check";
import { expect, test } from "vitest";
import { JsonBytes } from "../../src/json/json-bytes.js";
import { JsonError, JsonScanner, UNLIMITED } from "../../src/json/json-scanner.js";
import { parseOrUndefined } from "../../src/json/raw-json.js";

/** Undefined if it is refused. */
function valuesIn(bytes) {
  const scanner = new JsonScanner(JsonBytes.of(bytes), { ...UNLIMITED, valuesMax: bytes.length });
  try {
    scanner.document();
    return scanner.values;
  } catch (error) {
    if (!(error instanceof JsonError)) throw error;
  }
}

function valuesByJsonParse(bytes) {
  let values = -1;
  try {
    JSON.parse(bytes.toString(), () => void values++);
    return values;
  } catch {}
}

test.for([
  ["ids", "[1,22,333,4,0,10,0,0,100,7,123456,90,5,6]"],
  ["text", JSON.stringify(`${"a".repeat(24)} !#[]é\n—"\\\u0001 and so on`)],
])("every change of one byte in a run of %s is judged as JSON.parse judges it, in every lane", ([, text]) => {
  const differences = [];
  for (let lane = 0; lane < 4; lane++) {
    const bytes = Buffer.from(text.replace(/(,4,|a )/, `$1${"1".repeat(lane + 1)}`));
    for (let at = 0; at < bytes.length; at++) {
      for (let byte = 0; byte < 256; byte++) {
        const changed = Buffer.from(bytes).fill(byte, at, at + 1);
        if (valuesIn(changed) !== valuesByJsonParse(changed)) differences.push(changed.toString("latin1"));
      }
    }
  }
  expect(differences).toEqual([]);
});

test("a list that is longer than a window is judged as JSON.parse judges it, whatever one byte becomes", () => {
  const item = fc.constantFrom("0", "1234", '{"token":"é","logprob":-0.5,"bytes":[195,169]}');
  const byte = fc.constantFrom(...Buffer.from('0-.e,:"\\[]{} \n'));
  const property = fc.property(
    item,
    fc.constantFrom(",", ", "),
    fc.nat(),
    byte,
    (each, comma, place, other) => {
      const bytes = Buffer.from(`[${Array(2000).fill(each).join(comma)}]`);
      bytes[place % bytes.length] = other;
      expect(parseOrUndefined(bytes) !== undefined).toBe(valuesByJsonParse(bytes) !== undefined);
    },
  );
  fc.assert(property, { seed: 1, numRuns: 150 });
});

test("a part ends where it ends, whatever follows it in the document", () => {
  const list = `[${"12,".repeat(40)}3]`;
  const text = `"${"a".repeat(80)}"`;
  for (const whole of [list, text]) {
    const part = JsonBytes.of(Buffer.from(whole)).part(0, 60);
    expect(() => new JsonScanner(part, UNLIMITED).document()).toThrow("it ends");
  }
});
