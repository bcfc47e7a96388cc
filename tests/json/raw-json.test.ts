import fc from "fast-check";
import { expect, test } from "vitest";
import { JSON_DEPTH_MAX, JsonError, RawJson, stringify } from "../../src/json/raw-json.js";
import { joined, ropeOf } from "../../src/json/utf8.js";

const accepts = (parse, text) => {
  try {
    parse(text);
    return true;
  } catch (error) {
    if (!(error instanceof JsonError || error instanceof SyntaxError)) throw error;
    return false;
  }
};

test("long ids, 1.0, the order of numeric keys and NaN survive an edit", () => {
  const raw = RawJson.parse('{"2": 107505301260286111, "1": [1.0, NaN], "model": "a", "gone": 0}');
  expect(raw.with({ model: "b", gone: undefined, added: true }).text).toBe(
    '{"2":107505301260286111,"1":[1.0, NaN],"model":"b","added":true}',
  );
});

test("a path reaches through objects and arrays, and the last of a repeated name wins", () => {
  const raw = RawJson.parse('{"a": 0, "\\u0061": {"b": [10, "x\\n"]}}');
  expect(raw.get("a", "b", 1).asText()).toBe("x\n");
  expect(raw.get("a", "b", "0").asText()).toBe("10");
  expect(raw.get("a", "b", 0, "c")).toBeUndefined();
  expect(raw.get("constructor")).toBeUndefined();
});

test("NaN and Infinity become null outside strings only", () => {
  const text = '[NaN, "NaN", {"Infinity": -Infinity}]';
  expect(RawJson.parse(text).finite().text).toBe('[null, "NaN", {"Infinity": null}]');
  expect(new RawJson(text).value()).toEqual([null, "NaN", { Infinity: null }]);
});

test.each([
  ['{"a": "b', "it ends inside a string"],
  ["{'a': 1}", `it has "'" at character 2, where a name in double quotes should be`],
  ["[1,]", 'it has "]" at character 4, where a value should be'],
  ["", "it ends where a value should be"],
  ["[".repeat(1e6), `it nests deeper than ${JSON_DEPTH_MAX} levels`],
  [`[${"0,".repeat(2e6)}0]`, "an array or object has more than 2000000 items"],
  [`[${`[${"0,".repeat(1e6)}0],`.repeat(20)}0]`, "it holds more than 20000000 values"],
])("bad JSON is refused with its reason (%#)", (text, reason) => {
  expect(() => RawJson.parse(text)).toThrow(reason);
});

test("any value reads back the same, on one line and when spliced", () => {
  fc.assert(
    fc.property(fc.jsonValue(), (value) => {
      const raw = RawJson.parse(JSON.stringify(value, null, 2));
      const expected = JSON.parse(JSON.stringify(value));
      expect(raw.oneLine().text).not.toContain("\n");
      expect(JSON.parse(stringify({ raw: raw.oneLine() })).raw).toEqual(expected);
    }),
    { seed: 1 },
  );
});

test("the scanner accepts exactly what JSON.parse does", () => {
  const piece = fc.constantFrom(
    ...'{}[]",:\\-+.e01 \nu',
    "true",
    "null",
    "10,".repeat(32),
    "a".repeat(30),
    '"a"',
    '"\\u00e9"',
  );
  fc.assert(
    fc.property(fc.array(piece, { maxLength: 7 }), (pieces) => {
      for (const text of [pieces.join(""), `[[${pieces.join("")}]]`, `"${pieces.join("")}"`]) {
        expect(accepts(RawJson.parse, text)).toBe(accepts(JSON.parse, text));
      }
    }),
    { seed: 1, numRuns: 8000 },
  );
});

test("the parts of a long document read as they do alone, however deep", () => {
  const ids = fc.array(fc.nat(), { minLength: 60, maxLength: 80 });
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 4 },
      ids,
      fc
        .string({ unit: "binary", minLength: 100, maxLength: 200 })
        .map((text) => `"]\n${text}`.replaceAll("NaN", "")),
      fc.constant("NOT A NUMBER"),
      fc.array(tie("value"), { maxLength: 3 }),
      fc.record({ a: tie("value"), b: tie("value") }),
    ),
  }));
  const check = (raw) => {
    expect(raw.value()).toEqual(JSON.parse(raw.text.replaceAll("NaN", "null")));
    const children = (part) => [...part.members().values(), ...part.elements()];
    expect(children(raw).map(({ text }) => text)).toEqual(
      children(new RawJson(raw.text)).map(({ text }) => text),
    );
    for (const child of children(raw).slice(0, 3)) check(child);
  };
  const property = fc.property(value, (document) =>
    check(RawJson.parse(JSON.stringify(document).replaceAll('"NOT A NUMBER"', "NaN"))),
  );
  fc.assert(property, { seed: 1, numRuns: 200 });
});

test.for(["\\x", "\\u12", "\n", '"'])("a long text with %j after many escapes is refused", (fault) => {
  const text = (end) => `["${"a line\\n".repeat(200)}${end}, and more"]`;
  expect([accepts(RawJson.parse, text("")), accepts(RawJson.parse, text(fault))]).toEqual([true, false]);
});

test("texts and bytes are joined in UTF-8", () => {
  const text = fc.oneof(
    fc.string(),
    fc.string({ unit: "binary" }),
    fc.constantFrom("é", "\ud800", "é".repeat(9000)),
  );
  const parts = fc.array(
    fc.oneof(
      text,
      text.map((each) => Buffer.from(each)),
    ),
  );
  const property = fc.property(parts, (given) =>
    joined(ropeOf(given)).equals(Buffer.concat(given.map((part) => Buffer.from(part)))),
  );
  fc.assert(property, { seed: 1 });
});

test("what is parsed from bytes equals what is parsed from their text, in every part", () => {
  const padded = fc
    .tuple(fc.string({ unit: "binary" }), fc.nat(200))
    .map(([text, n]) => text + "é—".repeat(n));
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 4 },
      fc.oneof(padded, fc.integer(), fc.constant(new RawJson("NaN"))),
      fc.array(tie("value"), { maxLength: 6 }),
      fc.dictionary(fc.string({ unit: "binary", maxLength: 2 }), tie("value"), { maxKeys: 4 }),
    ),
  }));
  const partsOf = (raw) => ({
    kind: raw.kind,
    isEmpty: raw.isEmpty,
    members: Array.from(raw.members(), ([name, member]) => [name, partsOf(member)]),
    oneByOne: Array.from(raw.eachElement(), (element) => [element.text, element.get(0)?.text]),
    elements: raw.elements().map(partsOf),
    texts: [raw.bytes().toString(), joined(raw.bytesWith({ a: 1 })).toString(), raw.finite().text, raw.text],
  });
  const property = fc.property(value, fc.constantFrom("", " \n", "\ufeff"), (given, lead) => {
    const bytes = Buffer.from(`${lead}${stringify(given)}${"\r\n".repeat(2048)}`);
    expect(partsOf(RawJson.parseBytes(bytes))).toEqual(partsOf(RawJson.parse(bytes.toString())));
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});

test("bytes that are not one JSON value are refused", () => {
  const long = `"${"é".repeat(3000)}"`;
  for (const text of ["", " \n", long.slice(0, -1), `${long}é`, `[${long},]`, `${long} ${long}`])
    expect(() => RawJson.parseBytes(Buffer.from(text))).toThrow(JsonError);
});

test("a changed object has the same bytes as its text", () => {
  const members = fc.dictionary(fc.string({ unit: "binary", maxLength: 1 }), fc.jsonValue());
  const property = fc.property(members, members, fc.nat(3), (given, changes, removed) => {
    for (const name of Object.keys(given).slice(0, removed)) changes[name] = undefined;
    const raw = RawJson.parse(JSON.stringify(given));
    expect(joined(raw.bytesWith(changes)).toString()).toBe(raw.with(changes).text);
  });
  fc.assert(property, { seed: 1 });
});

test.for(["01", "", "1 2"])("a long list of ids with %j in it is refused", (fault) => {
  expect(() => RawJson.parse(`[[${"123,".repeat(100)}${fault},4]]`)).toThrow("where");
});

test("a long list of records is judged as JSON.parse judges it, whatever one character becomes", () => {
  const scalar = fc.oneof(
    fc.string({ unit: "binary-ascii" }),
    fc.double(),
    fc.array(fc.nat(), { maxLength: 3 }),
  );
  const records = fc.array(fc.record({ token: scalar, logprob: scalar }), { minLength: 70, maxLength: 110 });
  const accepts = (parse, text) => {
    try {
      parse(text);
      return true;
    } catch {
      return false;
    }
  };
  const character = fc.constantFrom(...'0-.e,:"\\[]{} \nu', "");
  fc.assert(
    fc.property(records, fc.nat(), character, (list, place, other) => {
      const whole = JSON.stringify([list]);
      const at = place % whole.length;
      const text = whole.slice(0, at) + other + whole.slice(at + 1);
      expect(accepts(RawJson.parse, text)).toBe(accepts(JSON.parse, text));
      const inLists = list.flatMap(Object.values).filter(Array.isArray).flat().length;
      expect(RawJson.parse(whole).countValues()).toBe(2 + 3 * list.length + inLists);
    }),
    { seed: 1, numRuns: 1000 },
  );
});

test("a record in a long list cannot pass the limit on nesting", () => {
  const text = `[[${"{},".repeat(40)}{"a":[1]},${"{},".repeat(40)}{}]]`;
  expect(RawJson.parse(text, 4).kind).toBe("array");
  expect(() => RawJson.parse(text, 3)).toThrow("nests deeper");
});
