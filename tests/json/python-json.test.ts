import { execFileSync } from "node:child_process";
import fc from "fast-check";
import { expect, test } from "vitest";
import { pythonDumps } from "../../src/json/python-json.js";
import { RawJson } from "../../src/json/raw-json.js";
import { lacksTool } from "../support/requires.js";

test.skipIf(lacksTool("python3"))("values are written exactly as Python writes them", () => {
  const lines = [
    '[1.0, 1e2, 1E16, 0.00001, 1.50, -0, -0.0, 107505301260286111, NaN, -Infinity, 1e999, {"2":0,"1":"\\u00e9\\u007f\\/"}]',
    ...fc.sample(fc.json({ stringUnit: "grapheme" }), { seed: 1, numRuns: 500 }),
  ];
  const script =
    "import json, sys\nfor line in sys.stdin: print(json.dumps(json.loads(line), ensure_ascii=False))";
  const written = execFileSync("python3", ["-X", "utf8", "-c", script], {
    input: lines.join("\n"),
    encoding: "utf8",
  });
  expect(lines.map((line) => pythonDumps(RawJson.parse(line)))).toEqual(written.trimEnd().split("\n"));
});
