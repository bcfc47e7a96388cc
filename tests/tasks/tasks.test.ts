import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { splitJsonArray } from "../../src/tasks/json-array.js";
import { splitJsonLines } from "../../src/tasks/json-lines.js";
import { readTasks } from "../../src/tasks/read.js";
import { scratchFolder } from "../support/scratch.js";

async function read(name, content, folder = scratchFolder(), options = {}) {
  const path = join(folder, name);
  writeFileSync(path, content);
  const texts = [];
  for await (const task of readTasks({ path, ...options })) texts.push(task.text);
  return texts;
}

const ROWS = ['{"q":"é, \\"x\\"","a":"1"}', '{"q":"two","a":"2"}'];

describe("the same tasks, saved in different ways", () => {
  test.each([
    ["t.jsonl", `${ROWS.join("\n")}\n`],
    ["t.jsonl", `\ufeff${ROWS.join("\r\n\r\n")}`],
    ["t.jsonl", ROWS.join("\r")],
    ["t.json", ROWS.join("\n")],
    ["t.jsonl", `[${ROWS.join(",")}]\n`],
    ["t.json", `\ufeff[\r\n  ${ROWS.join(",\r\n  ")}\r\n]`],
    ["t.jsonl.gz", gzipSync(ROWS.join("\n"))],
    ["misnamed", gzipSync(`[${ROWS.join(",")}]`)],
    ["t.csv", 'q,a\n"é, ""x""",1\ntwo,2\n'],
    ["T.CSV.GZ", gzipSync('\ufeffq , a\r\n\r\n"é, ""x""",1\r\n,\r\ntwo,2')],
    ["t.csv", 'q, a\n"é, ""x""", "1"\ntwo, 2\n'],
    ["t.csv", 'q;a\n"é, ""x""";1\ntwo;2\n'],
    ["t.csv", 'sep=;\nq;a\n"é, ""x""";1\ntwo;2\n'],
    ["t.csv", ',q,a,\n0,"é, ""x""",1,\n1,two,2,\n'],
    ["t.csv", 'My 5" tasks\nq,a\n"é, ""x""",1\ntwo,2\n'],
    ["t.csv", 'My tasks,\r\n"Saved today, by me",\r\n,\r\nq,a\r\n"é, ""x""",1\r\ntwo,2\r\n'],
    ["t.csv", 'sep=;\nMy tasks\nq;a\n"é, ""x""";1\ntwo;2\n'],
    ["t.csv", 'Tasks, all of them\n\nq;a\n"é, ""x""";1\ntwo;2\n'],
    ["t.csv", '# Tasks\n\nq, a\n"é, ""x""", 1\ntwo, 2\n'],
    ["t.tsv", 'Tasks, all of them\nq\ta\né, "x"\t1\ntwo\t2\n'],
    ["t.tsv", 'q\ta\né, "x"\t1\ntwo\t2\n'],
    ["t.yml", '\ufeff- q: é, "x"\r\n  a: "1"\r\n- {q: two, a: "2"}\r\n'],
    ["t.YAML", '---\nq: é, "x"\na: "1"\n---\nq: two\na: "2"\n---\n'],
    ["t.txt", 'q\ta\n"é, ""x"""\t1\ntwo\t2\n'],
  ])("%# %s", async (name, content) => {
    expect(await read(name, content)).toEqual(ROWS);
  });
});

test("numbers and key order stay as they were written", async () => {
  const task = '{"id": 107505301260286111, "2": 1.0, "1": NaN}';
  expect(await read("t.jsonl", task)).toEqual([task]);
  expect(await read("t.json", `[${task}]`)).toEqual([task]);
});

test("a cell keeps its leading spaces, unless the header has them too", async () => {
  expect(await read("t.csv", "a,b\n1,  x")).toEqual(['{"a":"1","b":"  x"}']);
});

test("the header of one column is no title", async () => {
  expect(await read("t.csv", ",q\n0,x\n1,y")).toEqual(['{"q":"x"}', '{"q":"y"}']);
  expect(await read("t.csv", 'q\nx\n\n"y,z"')).toEqual(['{"q":"x"}', '{"q":"y,z"}']);
  expect(await read("t.csv", 'q\n"x\na,b\nc,d"')).toEqual(['{"q":"x\\na,b\\nc,d"}']);
  expect(await read("t.csv", "q, a\n\nx,y")).toEqual(['{"q":"x","a":"y"}']);
});

test("lines that are arrays or bare values are tasks too", async () => {
  expect(await read("t.jsonl", "[1, 2]\n[3]\n")).toEqual(["[1, 2]", "[3]"]);
  expect(await read("numbers", '1\n"a, b"\n')).toEqual(["1", '"a, b"']);
});

test("a task that was printed over several lines becomes one line", async () => {
  expect(await read("t.json", JSON.stringify([{ a: [1, "x\n y"] }], null, 2))).toEqual([
    '{"a": [1,"x\\n y"]}',
  ]);
});

describe("a bad file gets one message that names the place", () => {
  test.each([
    [
      "t.jsonl",
      '{"a":1}\n\n{"a":"x\n',
      /t\.jsonl line 3 is not valid JSON \(it ends inside a string\)\. Nothing/,
    ],
    ["t.json", '{\n "a": 1\n}\n{\n "a": 2\n}', /line 4 .* Put each task on a line of its own/],
    ["t.json", '[\n{"a":1},\n{"a":\n?}]', /line 4 is not valid JSON/],
    ["t.json", '[{"a":1},\n]', /line 2 .*a comma has no task beside it/],
    ["t.json", '[{"a":1},\n{"a":2}', /without the \]/],
    ["t.json", "[\n1]\n2", /line 3 has text after the array/],
    ["t.jsonl", Buffer.from('"a"\n"caf\xe9"\n', "latin1"), /is not UTF-8/],
    ["t.csv", Buffer.from("\ufeffa,b\n1,2", "utf16le"), /is not UTF-8/],
    ["t.csv", Buffer.from("a,b\n1,2", "utf16le"), /is not UTF-8/],
    ["t.jsonl.gz", gzipSync('"a"\n'.repeat(99)).subarray(0, 20), /not a whole gzip file/],
    ["t.jsonl", "\n \n", /holds no tasks/],
    ["t.csv", "a,b\n", /holds no tasks/],
    ["t.csv", "a,b\n1,2\n3\n", /line 3 has 1 cell/],
    ["t.csv", "name\nSmith, John\nDoe, Jane\n", /line 2 has 2 cells/],
    ["t.csv", "Tasks\nWhat is it?,4\nx,y\n", /line 2 does not seem to be a header/],
    ["t.csv", "Tasks\n\na,b\n1,2\n3\n", /line 5 has 1 cell/],
    ["t.csv", "id,q,n\n1,x,2\nTotal,,2\n", /line 3 seems to be a spreadsheet's total/],
    ["t.json", "```json\n[1]\n```", /starts with a Markdown fence/],
    ["t.yaml", "- a: 1\n\tb: 2", /line 2.*not tabs/],
    ["t.yaml", "- a:\u00a01\n  b: 2", /line 2.*no-break space/],
    ["t.xlsx", `PK\x03\x04${"\0".repeat(26)}[Content_Types].xml`, /is an Excel workbook.*"CSV UTF-8"/],
    ["t.csv", Buffer.from("d0cf11e0a1b11ae100", "hex"), /is an old or encrypted Excel workbook/],
    ["t.zip", `PK\x03\x04${"\0".repeat(26)}t.csv`, /is a zip archive/],
    ["t.jsonl.zst", Buffer.from("28b52ffd00", "hex"), /is compressed, but not with gzip/],
    ["t.csv", "a,a\n1,2\n", /line 1 names the column "a" twice/],
    ["t.csv", 'a,b\n1,2\n"3,4\n5,6\n', /line 3 .*never closed/],
    ["t.csv", 'a,b\n\n\n"1\n",2\n\n,\n\n3\n', /line 9 has 1 cell/],
    ["t.csv", 'sep=,\na,b\n\n\n"3,4\n', /line 5 .*never closed/],
    ["t.csv", `a,${"b".repeat(1001)}\n1,2\n`, /line 1 has a cell of more than 1000 characters/],
    ["t.csv", `a\n${"\x01".repeat(6 * 1024 * 1024)}`, /line 2 starts a task of more than 32 MiB/],
    ["t.jsonl", `${"[".repeat(101)}${"]".repeat(101)}\n1`, /line 1 .*deeper than 100/],
    ["t.jsonl", `1\n"${"x".repeat(33 * 1024 * 1024)}"`, /line 2 starts a task of more than 32 MiB/],
  ])("%# %s", async (name, content, message) => {
    await expect(read(name, content)).rejects.toMatchObject({
      code: "REINS_BAD_INPUT",
      message: expect.stringMatching(message),
    });
  });
});

test("where the chunks of a file happen to end makes no difference", async () => {
  async function splitAll(split, text, size) {
    async function* chunks() {
      for (let at = 0; at < text.length; at += size) yield text.slice(at, at + size);
    }
    const tasks = [];
    for await (const { json, line } of split(chunks())) tasks.push([JSON.stringify(JSON.parse(json)), line]);
    return tasks;
  }
  const property = fc.asyncProperty(
    fc.array(fc.json()),
    fc.integer({ min: 1, max: 9 }),
    async (texts, size) => {
      const expected = texts.map((text, index) => [text, index + 1]);
      expect(await splitAll(splitJsonLines, texts.join("\r\n"), size)).toEqual(expected);
      expect(await splitAll(splitJsonArray, `[${texts.join(" ,\r\n")}]`, size)).toEqual(expected);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 150 });
});

test("any text at all gives whole tasks or a bad-input error", async () => {
  const folder = scratchFolder();
  const text = fc.string({ unit: fc.constantFrom(...'[]{}",;:\\\t\r\n a1é'), maxLength: 30 });
  const property = fc.asyncProperty(
    fc.constantFrom("t.json", "t.csv", "t.tsv", "t.yaml", "t"),
    text,
    (name, content) =>
      read(name, content, folder).then(
        (tasks) => void tasks.map((task) => JSON.parse(task)),
        (error) => void expect(error.code).toBe("REINS_BAD_INPUT"),
      ),
  );
  await fc.assert(property, { seed: 1, numRuns: 500 });
});

const values = async (name, content, options) =>
  (await read(name, content, undefined, options)).map((text) => JSON.parse(text));

describe("quotes in tab-separated text", () => {
  test.each([
    [['"Hello', "plain", 'the end"']],
    [['"Hello," she said', "plain", 'a "b" c']],
    [['"never closed', "plain"]],
    [['"whole"', '5" nails']],
  ])("are text where the file does not quote: %j", async (cells) => {
    for (const rowOf of [(q) => ({ q, a: "1" }), (q) => ({ a: "1", q })]) {
      const rows = cells.map(rowOf);
      const text = [Object.keys(rows[0]), ...rows.map(Object.values)].map((row) => row.join("\t")).join("\n");
      expect(await values("t.tsv", text)).toEqual(rows);
    }
  });

  test("hold line breaks and tabs where it does", async () => {
    expect(await values("t.tsv", 'n\tq\n1\t"def f():\n\treturn ""x"""\n')).toEqual([
      { n: "1", q: 'def f():\n\treturn "x"' },
    ]);
  });

  test("swallow no rows far down a file either", async () => {
    const text = `q\ta\n${`${"x".repeat(999)}\t1\n`.repeat(1200)}"open\t1\nplain\t2\nclosed"\t3\n`;
    await expect(read("t.tsv", text)).rejects.toThrow(/line 1202 has a quote .*--format tsv/);
    expect(await values("t.tsv", text, { format: "tsv" })).toHaveLength(1203);
  });
});

describe("tasks inside an object", () => {
  const examples = [{ input: "a" }, { input: "b" }];
  test.each([
    ["t.json", JSON.stringify({ canary: "x", examples }), "examples"],
    ["t.json", JSON.stringify({ data: { test: examples } }, null, 2), "data.test"],
    ["t.yaml", "examples:\n- input: a\n- input: b\n", "examples"],
  ])("%# are refused until their key is named", async (name, content, tasksAt) => {
    await expect(read(name, content)).rejects.toThrow(`add --tasks-at ${tasksAt}.`);
    await expect(values(name, content, { tasksAt: "nope" })).rejects.toThrow(`Try --tasks-at ${tasksAt}.`);
    expect(await values(name, content, { tasksAt })).toEqual(examples);
  });

  test("a lone task is still a task", async () => {
    const chat = { messages: [{ role: "user" }] };
    expect(await values("t.json", JSON.stringify(chat, null, 2))).toEqual([chat]);
    expect(await values("t.jsonl", JSON.stringify({ examples }))).toEqual([{ examples }]);
  });
});

test("a table with no header loses no task", async () => {
  const columns = ["q", "a"];
  for (const first of ["What is it?,B", "sum,4"]) {
    await expect(read("t.csv", `${first}\nx,y\n`)).rejects.toThrow(
      /line 1 does not seem to be a header.*--columns/,
    );
    expect(await values("t.csv", `${first}\nx,y\n`, { columns })).toHaveLength(2);
  }
  expect(await values("t.csv", "q,2024\nx,y\n", { columns: ["q", "2024"] })).toEqual([{ q: "x", 2024: "y" }]);
  await expect(values("t.csv", "1,2,3\n", { columns })).rejects.toThrow("3 cells, but --columns names 2");
});

test("YAML keeps words and digits as they were written", async () => {
  const text =
    "%YAML 1.1\n---\n- &a {id: 107505301260286111, a: no, v: 1.10, zip: 007, d: 2024-01-02, t: true}\n- {<<: *a, a: ~}";
  const first = '{"id":107505301260286111,"a":"no","v":1.10,"zip":"007","d":"2024-01-02","t":true}';
  expect(await read("t.yaml", text)).toEqual([first, first.replace('"no"', "null")]);
});

test("YAML whose anchors multiply is refused", async () => {
  const levels = Array.from({ length: 9 }, (_, n) => `- &a${n + 1} [${Array(9).fill(`*a${n}`)}]`);
  await expect(read("t.yaml", ["- &a0 [x]", ...levels].join("\n"))).rejects.toThrow("is not valid YAML");
});

test("YAML's keys and tags lose nothing", async () => {
  const text =
    "- {2: a, 1.0: b, True: c, __proto__: !function f.g, s: !!str 1, l: !mine [1], m: !mine {a: .nan}}";
  expect(await read("t.yaml", text)).toEqual([
    '{"2":"a","1.0":"b","True":"c","__proto__":"f.g","s":"1","l":[1],"m":{"a":".nan"}}',
  ]);
  await expect(read("t.yaml", "- a: 1\n  a: 2")).rejects.toThrow(/duplicate.*line 2/);
  await expect(read("t.yaml", "- &a [*a]")).rejects.toThrow("is not valid YAML");
});

test.each([
  ["a slip after many values", `[${"1,".repeat(2e6)}]x`],
  ["a great many slips", "- ]\n".repeat(1e6)],
  [
    "a repeated key after many others",
    `${Array.from({ length: 4e5 }, (_, n) => `k${n}: 1\n`).join("")}k1: 2`,
  ],
])("4 MB of YAML with %s is refused in a heap of 400 MiB", (_, text) => {
  const path = join(scratchFolder(), "t.yaml");
  writeFileSync(path, text);
  const script = `import { readTasks } from "./dist/tasks/read.js";
    await readTasks({ path: process.argv[1] }).next().catch(({ message }) => console.log(message));`;
  const args = ["--max-old-space-size=400", "--input-type=module", "-e", script, path];
  expect(execFileSync(process.execPath, args, { encoding: "utf8", timeout: 20_000 })).toContain(
    "is not valid YAML",
  );
});
