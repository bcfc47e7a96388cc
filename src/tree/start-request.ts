import { posix, win32 } from "node:path";
import { getSystemErrorMap, inspect } from "node:util";
import { SpawnError, type SpawnStep } from "./errors.js";
import type { Limits } from "./limits.js";
import { type Invocation, posixProgram } from "./program.js";
import { encodeRequest, REQUEST_BYTES_MAX } from "./protocol.js";
import { type OutputTaker, STREAM_NAMES, type Stdio, stdioFields } from "./stdio.js";
import { windowsProgram } from "./windows-program.js";

/** A spawn's arguments, checked and with every default filled in. */
export interface Start extends Invocation {
  limits: Required<Limits>;
  stdio: readonly Stdio[];
  keepDescendants: boolean;
  foreground: boolean;
  lendsStdio?: boolean;
  takeOutput?: OutputTaker;
  marker?: string;
  confinement?: readonly string[];
}

export function checkedCommand(command: string, args: readonly string[]): void {
  if (typeof command !== "string") throw new TypeError(`command must be a string, not ${inspect(command)}.`);
  if (!Array.isArray(args) || !args.every((argument) => typeof argument === "string")) {
    throw new TypeError(`args must be a list of strings, not ${inspect(args)}.`);
  }
}

export function encodeStart(start: Start): Buffer {
  const refuse = (code: string, reason: string): never => {
    throw new SpawnError(start.command, "command", code, reason);
  };
  if (start.command === "") refuse("ENOENT", "its name is empty");
  const isWindows = process.platform === "win32" && !start.confinement;
  const { resolve } = isWindows ? win32 : posix;
  const { file, argv, env } = isWindows ? windowsProgram(start) : posixProgram(start);
  const fields = [
    `command=${file}`,
    ...argv.map((argument) => `argument=${argument}`),
    `cwd=${resolve(start.cwd)}`,
    ...stdioFields(start.stdio, start.takeOutput !== undefined && start.stdio[0] !== "pipe", resolve),
    `timeout_ms=${start.limits.timeoutMs}`,
    `grace_ms=${start.limits.graceMs}`,
    `memory_bytes_max=${start.limits.memoryBytesMax}`,
    `processes_max=${start.limits.processesMax}`,
    `keep_descendants=${Number(start.keepDescendants)}`,
    `foreground=${Number(start.foreground)}`,
  ];
  if (start.lendsStdio) fields.push("lends_stdio=1");
  if (start.marker) fields.push(`marker=${start.marker}`);
  for (const word of start.confinement ?? []) fields.push(`confine=${word}`);
  for (const [name, value] of env) {
    if (name.includes("=", 1)) refuse("EINVAL", `the variable name ${JSON.stringify(name)} contains "="`);
    if (value !== undefined) fields.push(`variable=${name}=${value}`);
  }
  // The value is not shown: it may be a key.
  const cut = fields.find((field) => field.includes("\0"));
  if (cut)
    refuse("EINVAL", `its ${/^variable=[^=\0]*|^\w+/.exec(cut)?.[0].replace("=", " ")} contains a NUL`);
  const request = encodeRequest("start", fields);
  if (request.length > REQUEST_BYTES_MAX) refuse("E2BIG", "its arguments and environment exceed 8 MiB");
  return request;
}

const REASONS: Record<string, string> = {
  ENOENT: "it was not found",
  EACCES: "it may not be executed",
  E2BIG: "its arguments or environment are too long for the system",
  EAGAIN: "the limit on processes has been reached",
  EMFILE: "the limit on open files has been reached",
};

export function startFailure(start: Start, step: SpawnStep, code: string): SpawnError {
  const described = [...getSystemErrorMap().values()].find(([name]) => name === code)?.[1] ?? "it failed";
  const stream = start.stdio[(STREAM_NAMES as readonly string[]).indexOf(step)];
  let reason = (step === "command" || step === "process" ? REASONS[code] : undefined) ?? described;
  if (step === "command" && code === "ENOENT" && start.command.includes(" ") && start.args.length === 0)
    reason += "; no shell is involved, so give the program and each argument apart";
  if (step === "sandbox") reason = `its place in the sandbox could not be made: ${described}`;
  if (step === "cwd") reason = `its folder ${start.cwd} cannot be entered: ${described}`;
  if (stream)
    reason = `${typeof stream === "string" ? `its ${step}` : stream.file} cannot be opened: ${described}`;
  return new SpawnError(start.command, step, code, reason);
}
