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
