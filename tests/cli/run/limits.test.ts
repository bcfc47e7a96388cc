import { existsSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { CLI, reins, start } from "../../support/cli.js";
import { lacksTool } from "../../support/requires.js";
import { numbered, project } from "../../support/run.js";

const MIB = 2 ** 20;

/** `reins run`, itself killed if it uses more memory than this or takes too long. */
function runCapped(memory, name, content, agent = ["true"]) {
  const { folder, write } = project([]);
  write(name, content);
  const run = [process.execPath, CLI, "run", name, "--out", "out.jsonl", "--", ...agent];
  return reins(["exec", "--memory", memory, "--timeout", "55s", "--", ...run], {
    cwd: folder,
    env: { TMPDIR: folder },
  });
}

/** A small file that unpacks to `start` and then a gibibyte of `filler`. */
const bomb = (start, filler) =>
  Buffer.concat([gzipSync(start), ...Array(1024).fill(gzipSync(filler.repeat(MIB)))]);

test.each([
  ["a line without end", "t.jsonl.gz", () => bomb('"', "x"), /more than 32 MiB/],
  ["an element without end", "t.json.gz", () => bomb("[", "["), /more than 32 MiB/],
  ["a row of nothing but separators", "t.csv.gz", () => bomb("a,b\n", ","), /more than 32 MiB/],
  ["too many columns", "t.csv", () => `${"a,".repeat(100_000)}a\n`, /more than 100000 cells/],
  ["deep nesting", "t.jsonl", () => `1\n${"[".repeat(MIB)}`, /deeper than 100/],
  ["too many items", "t.jsonl", () => `{"a":[${"1,".repeat(2_000_000)}1]}`, /more than 2000000 items/],
])("%s is refused in bounded memory", async (_, name, content, message) => {
  const { status, stderr } = await runCapped("400M", name, content());
  expect([status, stderr]).toEqual([2, expect.stringMatching(message)]);
});

test("a task just within the limits runs", async () => {
  const task = `${'{"a":'.repeat(100)}"${"x".repeat(31 * MIB)}"${"}".repeat(100)}`;
  expect((await runCapped("700M", "t.jsonl", task)).status).toBe(0);
});

test("blank and short rows of a table cost no more than their length", async () => {
  const table = `a${",".repeat(99_000)}\n${"\n".repeat(2 * MIB)}${"1\n".repeat(20_000)}1,2\n`;
  const { status, stderr } = await runCapped("400M", "t.csv", table);
  expect([status, stderr]).toEqual([2, expect.stringContaining(`line ${2 * MIB + 20_002} has a value`)]);
});

test("too many rollouts are refused before any is queued", async () => {
  const { run, path } = project(numbered(21));
  const { status, stderr } = await run(["--samples", "100000", "--", "true"]);
  expect([status, stderr]).toEqual([2, expect.stringContaining("may have 2,000,000 rollouts")]);
  expect(existsSync(path(".reins"))).toBe(false);
});

test("600 MB of output pass through in flat memory", async () => {
  expect((await runCapped("250M", "t.jsonl", "1", ["head", "-c", "600000000", "/dev/zero"])).status).toBe(0);
});

test.skipIf(lacksTool("script"))("a terminal gets a bar that fits its width, and no rows", async () => {
  const { folder } = project(numbered(3));
  const command = `stty cols 70; "${process.execPath}" "${CLI}" run tasks.jsonl -j 1 -- sh -c 'sleep 0.5; exit 1'`;
  const { stdout } = await start("script", ["-qec", command, "/dev/null"], {
    cwd: folder,
    env: { TERM: "xterm" },
  }).result;
  const bars = stdout.split(/[\r\n]/).filter((line) => line.includes("░"));
  expect(bars).toContainEqual(expect.stringMatching(/█+░+ 2\/3 +1 running +2 failed .*left$/));
  for (const bar of bars) expect(bar.replace("\x1b[K", "").length).toBeLessThan(70);
  expect(stdout).not.toContain("rollout_id");
});
