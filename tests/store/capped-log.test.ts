import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { CappedLog } from "../../src/store/capped-log.js";
import { scratchFolder } from "../support/scratch.js";

async function logged(bytesMax, chunks) {
  const log = new CappedLog(() => join(scratchFolder(), "log"), bytesMax);
  for (const chunk of chunks) log.write(Buffer.from(chunk));
  await log.close();
  return { tail: log.tail, text: readFileSync(log.path, "utf8") };
}

test("past its cap, a log keeps its start and its end, and says what is missing", async () => {
  const { text } = await logged(5, ["sta", "rt", "-".repeat(10_000), "end"]);
  expect(text).toBe(`start\n[reins: 5907 bytes left out]\n${"-".repeat(4093)}end`);
});

test("a log just past its cap loses nothing", async () => {
  expect((await logged(5, ["start", " and a bit"])).text).toBe("start and a bit");
});

test("the tail starts at a whole character", async () => {
  expect((await logged(5, ["你".repeat(2000)])).tail).toBe("你".repeat(1365));
});
