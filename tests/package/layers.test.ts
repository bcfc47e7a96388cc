import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { start } from "../support/cli.js";
import { scratchFolder } from "../support/scratch.js";

test.for([
  [{ "store/a.ts": 'import "../scoring/b.js";', "scoring/b.ts": "" }, ""],
  [{ "store/a.ts": "", "scoring/b.ts": 'import type { A } from "../store/a.js";' }, "imports upward"],
  [{ "store/a.ts": 'import "./b.js";', "store/b.ts": 'await import("./a.js");' }, "leads to a cycle"],
  [{ "runs/a.ts": 'store.database.get("SELECT 1");' }, "SQL outside src/store"],
])("the check of layers finds in %j: %j", async ([files, complaint]) => {
  const folder = scratchFolder();
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }
  const result = await start(process.execPath, ["--import", "tsx", "scripts/check-layers.ts", folder]).result;
  expect(result).toMatchObject({ status: complaint ? 1 : 0, stderr: expect.stringContaining(complaint) });
});
