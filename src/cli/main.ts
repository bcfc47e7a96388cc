#!/usr/bin/env node
// Editors and scripts start `exec` often, and compiling it takes longer than running it. So its bytecode is
// kept beside the program, as Python's is, where nobody can write who could not change the program too.
import {
  accessSync,
  chmodSync,
  constants,
  existsSync,
  readFileSync,
  renameSync,
  rm,
  writeFileSync,
} from "node:fs";
import { Script } from "node:vm";
import { SANDBOX_KEYS } from "../rollout/sandbox-settings.js";

/** Set by the build, because V8 compares only the length of the source. */
declare const PROGRAM_DIGEST: string;

const PROGRAM = `${__dirname}/program.js`;
const BYTECODE = `${__dirname}/${PROGRAM_DIGEST}-${process.arch}-${process.versions.v8}.bytecode`;

function runWithBytecode(): void {
  const cachedData = existsSync(BYTECODE) ? readFileSync(BYTECODE) : undefined;
  const source = `(function (require, __filename) {${readFileSync(PROGRAM, "utf8")}\n})`;
  const script = new Script(source, { filename: PROGRAM, cachedData });
  script.runInThisContext()(require, PROGRAM);
  // After a run, so that it holds the functions that one needs.
  if (!cachedData) process.once("beforeExit", () => save(script));
}

function save(script: Script): void {
  const partial = `${BYTECODE}.${Math.random()}`;
  try {
    accessSync(__dirname, constants.W_OK);
    writeFileSync(partial, script.createCachedData(), { mode: 0o600, flush: true });
    chmodSync(partial, 0o644);
    renameSync(partial, BYTECODE);
  } catch {
    // An install that cannot be written to only starts more slowly.
    rm(partial, () => {});
  }
}

// A sandbox loads more, which a script that is run this way cannot.
const mayWantSandbox = (word: string): boolean =>
  ["sandbox", ...SANDBOX_KEYS].some((key) => word.startsWith(`--${key.replace("_", "-")}`));

if (process.argv[2] === "exec" && !process.argv.some(mayWantSandbox)) runWithBytecode();
else require(PROGRAM);
