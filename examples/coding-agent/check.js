// Runs the hidden tests on the file as the agent left it. Exit 0 is a reward of 1.
// The agent's code runs in a child, so it can neither end the tests early nor change how they compare.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { deserialize, serialize } from "node:v8";
import { compileFunction } from "node:vm";

const CALL = `
  import { readFileSync, writeSync } from "node:fs";
  import { deserialize, serialize } from "node:v8";
  const [url, name, args] = deserialize(readFileSync(0));
  writeSync(3, serialize(await (await import(url))[name](...args)));
  process.exit();`;

const { REINS_TASK_FILE, REINS_WORKDIR, REINS_REWARD_FILE } = process.env;
const { file, tests } = JSON.parse(readFileSync(REINS_TASK_FILE, "utf8"));
rmSync(REINS_TASK_FILE);

function call(name, args) {
  const { output } = spawnSync(process.execPath, ["--input-type=module", "-e", CALL], {
    input: serialize([pathToFileURL(join(REINS_WORKDIR, file)).href, name, args]),
    stdio: ["pipe", "inherit", "inherit", "pipe"],
    cwd: REINS_WORKDIR,
    env: {},
    timeout: 10_000,
    killSignal: "SIGKILL",
  });
  // Only the tests decide.
  rmSync(REINS_REWARD_FILE, { force: true, recursive: true });
  assert(output[3].length > 0, `${name}() did not return`);
  return deserialize(output[3]);
}

const code = new Proxy(
  {},
  {
    get:
      (_, name) =>
      (...args) =>
        call(name, args),
  },
);
compileFunction(tests, ["assert", "code"])(assert, code);
