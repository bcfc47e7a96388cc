import { execFileSync } from "node:child_process";
import { truncateSync } from "node:fs";
import { join } from "node:path";
import { parquetWriteFile } from "hyparquet-writer";
import { expect, test } from "vitest";
import { readTasks } from "../../src/tasks/read.js";
import { lacks } from "../support/requires.js";
import { scratchFolder } from "../support/scratch.js";

/** Its Python has pyarrow, with which Hugging Face writes its data sets. */
const PEERS = process.env.REINS_TEST_HARBOR;

async function read(path) {
  const texts = [];
  for await (const task of readTasks({ path })) texts.push(task.text);
  return texts;
}

test("a Parquet file is known by its content, and a damaged one is named", async () => {
  const filename = join(scratchFolder(), "tasks");
  parquetWriteFile({
    filename,
    columnData: [
      { name: "id", data: [107505301260286111n, null], type: "INT64" },
      { name: "answer", data: ["no", "é"], type: "STRING" },
    ],
  });
  expect(await read(filename)).toEqual([
    '{"id":107505301260286111,"answer":"no"}',
    '{"id":null,"answer":"é"}',
  ]);
  truncateSync(filename, 40);
  await expect(read(filename)).rejects.toThrow("cannot be read as Parquet");
});

test.skipIf(lacks("pyarrow (REINS_TEST_HARBOR)", PEERS)).for([
  ["snappy", "1.0"],
  ["zstd", "2.0"],
  ["gzip", "1.0"],
])(
  "what pyarrow writes with %s in pages of version %s reads as Python prints it",
  async ([codec, version]) => {
    const path = join(scratchFolder(), "t.parquet");
    const script = `
import datetime, decimal, json, sys, pyarrow as pa, pyarrow.parquet as pq
rows = [{"id": 2**62 + n, "score": n / 2 if n % 5 else None, "ok": n % 2 == 0, "price": decimal.Decimal(n - 9) / 100,
         "day": datetime.date(2024, 1, 1 + n % 28), "choices": {"text": [f"c{k}" for k in range(n % 4)], "n": n} if n % 7 else None,
         "turns": [{"role": "user", "ids": list(range(k))} for k in range(n % 3)]} for n in range(1234)]
pq.write_table(pa.Table.from_pylist(rows), sys.argv[1], compression="${codec}", data_page_version="${version}",
               row_group_size=777, data_page_size=300, write_batch_size=33)
for row in rows:
    print(json.dumps(row | {"price": "PRICE"}, separators=(",", ":"), default=str).replace('"PRICE"', f"{row['price']:.2f}"))`;
    const printed = execFileSync(join(PEERS, "python"), ["-c", script, path], { encoding: "utf8" });
    expect(await read(path)).toEqual(printed.trim().split("\n"));
  },
);

test.skipIf(lacks("pyarrow (REINS_TEST_HARBOR)", PEERS))(
  "no value of any type is changed, or made invalid JSON",
  async () => {
    const cases = [
      [
        "pa.array([1704164645123456789, -1], pa.timestamp('ns'))",
        '"2024-01-02T03:04:05.123456789"',
        '"1969-12-31T23:59:59.999999999"',
      ],
      [
        "pa.array([1704164645123456, 0], pa.timestamp('us'))",
        '"2024-01-02T03:04:05.123456"',
        '"1970-01-01T00:00:00"',
      ],
      [
        "pa.array([1704164645123, None], pa.timestamp('ms', 'Asia/Tokyo'))",
        '"2024-01-02T03:04:05.123000Z"',
        "null",
      ],
      ["pa.array([3723004, 0], pa.time32('ms'))", '"01:02:03.004000"', '"00:00:00"'],
      ["pa.array([3723000000001, None], pa.time64('ns'))", '"01:02:03.000000001"', "null"],
      ["pa.array([[3723000001], []], pa.list_(pa.time64('us')))", '["01:02:03.000001"]', "[]"],
      ["pa.array([float('nan'), -0.0])", "null", "-0.0"],
      ["pa.array([float('inf'), -float('inf')], pa.float32())", "1e999", "-1e999"],
      ["pa.array([float('nan'), 2.0]).cast(pa.float16())", "null", "2.0"],
      ["pa.array([b'/w==', b'\\xff'])", '"L3c9PQ=="', '"/w=="'],
      ["pa.array([b'ab', b'cd'], pa.binary(2))", '"ab"', '"cd"'],
      ["pa.array([2**64 - 1, 0], pa.uint64())", "18446744073709551615", "0"],
      ["pa.array([[(0.5, 1), (1.5, 2)], []], pa.map_(pa.float64(), pa.int8()))", '{"0.5":1,"1.5":2}', "{}"],
      [
        "pa.array([[(b'\\xfe', 1), (b'\\xff', 2)], None], pa.map_(pa.binary(), pa.int8()))",
        '{"/g==":1,"/w==":2}',
        "null",
      ],
      ["pa.array([{'x.y': 1, 'x': {'y': 2}}, None])", '{"x.y":1,"x":{"y":2}}', "null"],
    ];
    const path = join(scratchFolder(), "t.parquet");
    const write = (table, options = "") =>
      execFileSync(join(PEERS, "python"), [
        "-c",
        `import sys, pyarrow as pa, pyarrow.parquet as pq\npq.write_table(${table}, sys.argv[1], row_group_size=1, ${options})`,
        path,
      ]);
    write(
      `pa.table({"a.b": [1, 2], "a": [{"b": 3}, {"b": 4}], ${cases.map(([array], at) => `"c${at}": ${array}`)}})`,
    );
    expect(await read(path)).toEqual(
      [1, 2].map(
        (row) => `{"a.b":${row},"a":{"b":${row + 2}},${cases.map((each, at) => `"c${at}":${each[row]}`)}}`,
      ),
    );
    write(`pa.table({"t": ${cases[0][0]}})`, "use_deprecated_int96_timestamps=True");
    expect((await read(path))[0]).toBe(`{"t":${cases[0][1]}}`);
    write('pa.table([[1], [2]], names=["a", "a"])');
    await expect(read(path)).rejects.toThrow('two columns are called "a"');
  },
);

test("a million rows in one row group are read in a heap of 40 MiB", () => {
  const filename = join(scratchFolder(), "t.parquet");
  const data = Array.from({ length: 1e6 }, (_, n) => `This is question number ${n} of a great many`);
  parquetWriteFile({ filename, columnData: [{ name: "q", data, type: "STRING" }], rowGroupSize: 1e6 });
  const script = `import { readTasks } from "./dist/tasks/read.js";
    let count = 0;
    for await (const _ of readTasks({ path: process.argv[1] })) count++;
    console.log(count);`;
  const args = ["--max-old-space-size=40", "--input-type=module", "-e", script, filename];
  expect(execFileSync(process.execPath, args, { encoding: "utf8" })).toBe("1000000\n");
});
