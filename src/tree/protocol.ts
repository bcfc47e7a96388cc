import { constants } from "node:os";
import { getSystemErrorName } from "node:util";
import { SPAWN_STEPS, type SpawnStep } from "./errors.js";
import { linuxErrorName, linuxSignalName } from "./linux-numbers.js";
import { CAUSES, type Cause, type Exit } from "./outcome.js";
import type { ProcessSample } from "./sample.js";

/** docs/keeper-protocol.md is the reference. */
export const PROTOCOL_VERSION = 1;
export const REQUEST_BYTES_MAX = 8 * 1024 * 1024;
/** How long the keeper goes on killing before it says `stuck`. */
export const STUCK_AFTER_MS = 2000;

export type KeeperEvent =
  | { type: "pipe"; stream: number; pid: number; fd: number; inode: number }
  | { type: "started"; pid: number; sharesTerminal: boolean }
  | { type: "failed"; step: SpawnStep; code: string }
  | { type: "cause"; cause: Cause }
  | { type: "exited"; exit: Exit; durationMs: number }
  | { type: "leftovers" }
  | { type: "leftover"; pid: number; name: string }
  | { type: "process"; process: ProcessSample }
  | { type: "sample"; count: number; memoryBytes: number; cpuMs: number }
  | { type: "stuck" }
  | { type: "empty"; leftovers: number; cpuMs: number | null; peakMemoryBytes: number | null }
  | { type: "swept" };

/** Reversed, so that of two names for one signal the usual one, which Node lists first, wins. */
const SIGNAL_NAMES = new Map(
  Object.entries(constants.signals)
    .reverse()
    .map(([name, number]) => [number, name]),
);

/** Each field is `name=value`, and holds no NUL. */
export function encodeRequest(
  kind: "start" | "attached" | "stop" | "inspect" | "deadline",
  fields: string[] = [],
): Buffer {
  const request = Buffer.from(`\0\0\0\0${[kind, ...fields].join("\0")}\0`);
  request.writeUInt32LE(request.length - 4);
  return request;
}

/** Throws if the line is not an event. */
export function parseEvent(line: string, isInSandbox = false): KeeperEvent {
  const [type, ...words] = line.split(" ");
  const nonsense = (): never => {
    throw new SyntaxError(`Not an event: ${line}`);
  };
  const count = (): number => Number(/^\d{1,16}$/.exec(words.shift() ?? "")?.[0] ?? nonsense());
  const figure = (): number | null => (words[0] === "-1" && words.shift() ? null : count());
  const oneOf = <Word extends string>(known: readonly Word[]): Word => {
    const word = words.shift();
    return known.find((candidate) => candidate === word) ?? nonsense();
  };

  switch (type) {
    case "pipe":
      return {
        type,
        stream: Number(oneOf(["0", "1", "2"])),
        pid: count(),
        fd: count(),
        inode: count(),
      };
    case "started":
      return { type, pid: count(), sharesTerminal: count() === 1 };
    case "failed":
      return { type, step: oneOf(SPAWN_STEPS), code: errorName(words[0] ?? nonsense(), isInSandbox) };
    case "cause":
      return { type, cause: oneOf(CAUSES) };
    case "exited":
      return {
        type,
        exit: { exitCode: figure(), signal: signalName(figure(), isInSandbox) },
        durationMs: count(),
      };
    case "leftover":
      return { type, pid: count(), name: words.join(" ") };
    case "process":
      return {
        type,
        process: {
          pid: count(),
          parentPid: count(),
          startTime: count(),
          memoryBytes: count(),
          cpuMs: count(),
          isRunning: count() === 1,
          name: words.join(" "),
        },
      };
    case "sample":
      return { type, count: count(), memoryBytes: count(), cpuMs: count() };
    case "empty":
      return { type, leftovers: count(), cpuMs: figure(), peakMemoryBytes: figure() };
    case "leftovers":
    case "stuck":
    case "swept":
      return { type };
    default:
      return nonsense();
  }
}

/** POSIX keepers send an errno, and the Windows keeper a name. */
function errorName(word: string, isInSandbox: boolean): string {
  if (!/^\d+$/.test(word)) return word;
  return isInSandbox ? linuxErrorName(Number(word)) : getSystemErrorName(-Number(word));
}

/** Real-time signals have no name of their own. */
function signalName(number: number | null, isInSandbox: boolean): string | null {
  if (number === null) return null;
  return isInSandbox ? linuxSignalName(number) : (SIGNAL_NAMES.get(number) ?? `SIG${number}`);
}

export function signalNumber(name: string): number {
  return constants.signals[name as NodeJS.Signals] ?? Number(name.slice("SIG".length));
}
