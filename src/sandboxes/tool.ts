import { accessSync, constants, statSync } from "node:fs";
import { delimiter, resolve } from "node:path";
import { type SpawnOptions, spawn } from "../tree/spawn.js";

const TOOL_MS_DEFAULT = 60_000;
const COMPLAINT_LENGTH_MAX = 4096;

export interface ToolOptions extends Pick<SpawnOptions, "timeoutMs" | "signal" | "cwd" | "env" | "graceMs"> {
  /** Gets all that it prints. */
  onOutput?(chunk: Buffer): void;
  input?: string;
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
  tree.stdin?.end(input);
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

/** The file that a shell in `folder` would run for a name. */
export function findProgram(name: string, folder = ".", path = process.env.PATH ?? ""): string | undefined {
  const places = name.includes("/") ? [""] : path.split(delimiter);
  return places.map((place) => resolve(folder, place, name)).find(isExecutable);
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
