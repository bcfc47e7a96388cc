import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { checkedLimits } from "../../src/tree/limits.js";
import { encodeRequest, parseEvent } from "../../src/tree/protocol.js";
import { encodeStart } from "../../src/tree/start-request.js";
import { lacksTool } from "../support/requires.js";
import { scratchFolder } from "../support/scratch.js";

const RUNS = process.env.REINS_FUZZ_RUNS ?? "200000";

test.skipIf(lacksTool("clang"))(
  "the keeper's parser survives fuzzing under the sanitizers",
  { timeout: 3_600_000 },
  () => {
    const folder = scratchFolder();
    const [fuzzer, corpus] = [join(folder, "fuzzer"), join(folder, "corpus")];
    const sanitizers = ["-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"];
    execFileSync("clang", [
      "-O1",
      ...sanitizers,
      "tests/tree/fixtures/fuzz-requests.c",
      "native/protocol.c",
      "-o",
      fuzzer,
    ]);

    const start = encodeStart({
      limits: checkedLimits({ timeoutMs: 5 }),
      command: "cat",
      args: ["-"],
      cwd: "/",
      env: { A: "b" },
      stdio: ["pipe", "inherit", { file: "/log" }],
      keepDescendants: true,
    });
    const stop = encodeRequest("stop", ["cause=shutdown", "grace_ms=1", "signal=15"]);
    mkdirSync(corpus);
    for (const [index, request] of [start, stop, encodeRequest("inspect")].entries()) {
      writeFileSync(join(corpus, String(index)), Buffer.concat([Buffer.of(40), request, stop]));
    }
    const { status, stderr } = spawnSync(fuzzer, ["-seed=1", `-runs=${RUNS}`, corpus], {
      cwd: folder,
      encoding: "utf8",
    });
    expect([status, stderr.slice(-2000)]).toEqual([0, expect.stringContaining(`Done ${RUNS} runs`)]);
  },
);

test("a line is either refused, or an event whose figures are whole and not negative", () => {
  const type = fc.constantFrom(
    "pipe",
    "started",
    "cause",
    "exited",
    "leftover",
    "process",
    "sample",
    "empty",
  );
  const word = fc.oneof(
    fc.constantFrom("-1", "0", "1", "exit", "", "1e3", "0x1", "-2"),
    fc.nat().map(String),
    fc.string(),
  );
  const numbersIn = (value) =>
    (typeof value === "object" ? Object.values(value ?? {}).flatMap(numbersIn) : [value]).filter(
      (leaf) => typeof leaf === "number",
    );
  const property = fc.property(type, fc.array(word, { maxLength: 8 }), (first, rest) => {
    let event = {};
    try {
      event = parseEvent([first, ...rest].join(" "));
    } catch (error) {
      expect(error).toBeInstanceOf(SyntaxError);
    }
    return numbersIn(event).every((number) => Number.isInteger(number) && number >= 0);
  });
  fc.assert(property, { seed: 1, numRuns: 3000 });
});
