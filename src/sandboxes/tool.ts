import { accessSync, constants, statSync } from "node:fs";
import { delimiter, resolve } from "node:path";
import { pipeline } from "node:stream";
import { attempt } from "../scope/attempt.js";
import { type SpawnOptions, spawn } from "../tree/spawn.js";

const TOOL_MS_DEFAULT = 60_000;
const COMPLAINT_LENGTH_MAX = 4096;

export interface ToolOptions extends Pick<SpawnOptions, "timeoutMs" | "signal" | "cwd" | "env" | "graceMs"> {
  /** Gets all that it prints. */
  onOutput?(chunk: Buffer): void;
  input?: string | AsyncIterable<Buffer>;
  /** Default: on the host. */
  spawn?: typeof spawn;
}

export class ToolError extends Error {
  constructor(
    message: string,
    readonly exitCode: number | null,
  ) {
    super(message);
  }
}

/** Runs a program to its end, and returns what it printed. A failure carries its last words. */
export async function runTool(command: readonly string[], options: ToolOptions = {}): Promise<string> {
  const { onOutput, input, spawn: start = spawn, timeoutMs = TOOL_MS_DEFAULT, ...rest } = options;
  const [program = "", ...args] = command;
  const stdio = [input === undefined ? "ignore" : "pipe", "pipe", "pipe"] as const;
  const tree = await start(program, args, { ...rest, timeoutMs, stdio });
  const printed: Buffer[] = [];
  let complaint = "";
  if (typeof input === "string") tree.stdin?.end(input);
  // A program whose input breaks off says so itself.
  else if (input && tree.stdin) pipeline(input, tree.stdin, () => {});
  tree.stdout?.on("data", onOutput ?? ((chunk) => printed.push(chunk)));
  tree.stderr?.on("data", (chunk: Buffer) => {
    onOutput?.(chunk);
    complaint = (complaint + chunk).slice(-COMPLAINT_LENGTH_MAX);
  });
  const { cause, exitCode, signal } = await tree.done;
  if (cause === "exit" && exitCode === 0) return Buffer.concat(printed).toString();
  const lastWords = complaint.trim().split("\n").at(-1) || `${program} ended with ${exitCode ?? signal}`;
  throw new ToolError(
    cause === "timeout" ? `${program} took more than ${timeoutMs / 1000} s` : lastWords,
    exitCode,
  );
}

/** Keeps the end of what a program says. */
export function lastWordsOf(stream: NodeJS.ReadableStream | null): () => string {
  let text = "";
  stream?.on("data", (chunk) => {
    text = (text + chunk).slice(-COMPLAINT_LENGTH_MAX);
  });
  return () => text.trim().split("\n").slice(-2).join("; ");
}

const isExecutable = (path: string): boolean =>
  attempt(() => {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  }) ?? false;

/** The file that a shell in `folder` would run for a name. */
export function findProgram(name: string, folder = ".", path = process.env.PATH ?? ""): string | undefined {
  const places = name.includes("/") ? [""] : path.split(delimiter);
  const names = process.platform === "win32" ? [`${name}.exe`, name] : [name];
  return places.flatMap((place) => names.map((it) => resolve(folder, place, it))).find(isExecutable);
}
