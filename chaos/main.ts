import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { runChaos } from "./run.js";

const VIOLATIONS_SHOWN_MAX = 20;

const [count = "10000", seed = "1"] = process.argv.slice(2);
if (process.platform !== "linux" || !/^[1-9]\d*$/.test(count)) {
  console.error("Usage, on Linux: npm run chaos -- [ROLLOUTS] [SEED]");
  process.exit(2);
}

const folder = mkdtempSync(join(tmpdir(), "reins-chaos-"));
const startedAt = Date.now();
let thousands = 0;
const { faults, causes, violations } = await runChaos({
  rollouts: Number(count),
  seed,
  folder,
  hasSandboxes: !spawnSync("bwrap", ["--version"]).error,
  onProgress(finished) {
    while (finished >= 1000 * (thousands + 1)) console.error(`${++thousands},000 have ended`);
  },
});

const listed = (counts: Map<string, number>): string =>
  [...counts]
    .sort(([, a], [, b]) => b - a)
    .map(([name, times]) => `${times} ${name}`)
    .join(", ");
console.log(`${count} rollouts, seed ${seed}, in ${Math.round((Date.now() - startedAt) / 1000)} s`);
console.log(`Faults:     ${listed(faults)}`);
console.log(`Endings:    ${listed(causes)}`);
console.log(`Violations: ${violations.length}`);
for (const violation of violations.slice(0, VIOLATIONS_SHOWN_MAX)) console.log(`  ${violation}`);
if (violations.length === 0) {
  rmSync(folder, { recursive: true, force: true });
} else {
  console.log(`The logs, the state and the agents' records are in ${folder}`);
  process.exitCode = 1;
}
