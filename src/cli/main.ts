#!/usr/bin/env node
// Compiling the program takes longer than most commands do. So its bytecode is kept beside it, as Python's
// is, where nobody can write who could not change the program too.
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

/** Set by the build, because V8 compares only the length of the source. */
declare const PROGRAM_DIGEST: string;
/** Also set by the build, so that this file need not hold the table of options. */
declare const SANDBOX_FLAGS: string[];

const mayWantSandbox = (word: string): boolean => SANDBOX_FLAGS.some((flag) => word.startsWith(flag));

const command = /^[a-z-]+$/.exec(process.argv[2] ?? "")?.[0];
const bundle = command === "exec" && !process.argv.some(mayWantSandbox) ? "exec" : "program";
const PROGRAM = `${__dirname}/${bundle}.js`;
const BYTECODE = `${__dirname}/${[bundle, command, PROGRAM_DIGEST, process.arch, process.versions.v8].join("-")}.bytecode`;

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

const cachedData = existsSync(BYTECODE) ? readFileSync(BYTECODE) : undefined;
const script = new Script(readFileSync(PROGRAM, "latin1"), { filename: PROGRAM, cachedData });
script.runInThisContext()(require, PROGRAM);
// After a run that went well, so that it holds the functions that one needs.
if (!cachedData) process.once("beforeExit", (status) => status === 0 && save(script));
