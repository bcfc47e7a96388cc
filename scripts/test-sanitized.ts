import { spawnSync } from "node:child_process";
import { chmodSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buildKeeper } from "./keeper-build.js";

// A keeper has no stderr, so the sanitizers write their findings to files.
const folder = mkdtempSync(join(tmpdir(), "reins-sanitized-"));
chmodSync(folder, 0o777);
const logTo = `log_path=${join(folder, "finding")}`;
// Through the environment, so that the keepers which tests build for themselves are checked too.
process.env.CFLAGS =
  "-g -fsanitize=address,undefined -fno-sanitize-recover=all -static-libasan -static-libubsan";
Object.assign(process.env, {
  ASAN_OPTIONS: logTo,
  UBSAN_OPTIONS: logTo,
  REINS_KEEPER: join(folder, "keeper"),
});
buildKeeper({ variant: "linux", output: join(folder, "keeper") });

const vitest = ["node_modules/vitest/vitest.mjs", "run", "tests/tree", "tests/cli/exec"];
const { status } = spawnSync(process.execPath, vitest, { stdio: "inherit" });
const findings = readdirSync(folder).filter((name) => name.startsWith("finding"));
for (const name of findings) console.error(readFileSync(join(folder, name), "utf8"));
rmSync(folder, { recursive: true });
process.exitCode = status === 0 && findings.length === 0 ? 0 : 1;
