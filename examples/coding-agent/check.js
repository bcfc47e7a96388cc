// Runs the hidden tests on the file as the agent left it. Exit 0 is a reward of 1.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { compileFunction } from "node:vm";

const { file, tests } = JSON.parse(readFileSync(process.env.REINS_TASK_FILE, "utf8"));
const code = await import(pathToFileURL(join(process.env.REINS_WORKDIR, file)));
compileFunction(tests, ["assert", "code"])(assert, code);
