import { closeSync, constants, fstatSync, openSync } from "node:fs";
import type { Duplex, Readable } from "node:stream";
import { inspect } from "node:util";

/** A relative `file` is relative to this process's folder. Without `append`, an output file is emptied. */
export type Stdio = "ignore" | "inherit" | "pipe" | { file: string; append?: boolean };
export type StdioOption = Stdio | readonly [Stdio, Stdio, Stdio];

export const STREAM_NAMES = ["stdin", "stdout", "stderr"] as const;

export function checkedStdio(option: StdioOption = "pipe"): readonly Stdio[] {
  const stdio = (Array.isArray(option) ? option : [option, option, option]) as readonly Stdio[];
  const isKnown = (kind: Stdio): boolean =>
    typeof kind === "string" ? ["ignore", "inherit", "pipe"].includes(kind) : typeof kind?.file === "string";
  if (stdio.length !== 3 || !stdio.every(isKnown)) {
    throw new TypeError(
      `stdio must be "ignore", "inherit", "pipe" or { file }, or a list of three of them, not ${inspect(option, { depth: 1 })}.`,
    );
  }
  return stdio;
}

/** Is given each piped output once: at the start, at its first byte, or never if it has none. */
export type OutputTaker = (output: Readable, name: "stdout" | "stderr") => void;

export function stdioFields(
  stdio: readonly Stdio[],
  mayBeLate: boolean,
  resolve: (path: string) => string,
): string[] {
  return stdio.map((kind, stream) =>
    typeof kind === "string"
      ? `${STREAM_NAMES[stream]}=${kind}:${kind === "pipe" && mayBeLate ? "late" : ""}`
      : `${STREAM_NAMES[stream]}=${kind.append ? "append" : "file"}:${resolve(kind.file)}`,
  );
}

/** The owner's end of a pipe: a stream, or a descriptor that does not block. */
export type PipeEnd = Duplex | number;

export function closePipe(pipe: PipeEnd | undefined): void {
  if (typeof pipe === "number") closeSync(pipe);
  else pipe?.destroy();
}

/** Opens the owner's end of a pipe that a Linux keeper made. */
export function openKeeperPipe(stream: number, path: string, inode: number): number {
  const fd = openSync(path, (stream === 0 ? constants.O_WRONLY : constants.O_RDONLY) | constants.O_NONBLOCK);
  const info = fstatSync(fd);
  if (info.isFIFO() && info.ino === inode) return fd;
  // The keeper has died, and its pid now belongs to something else.
  closeSync(fd);
  throw Object.assign(new Error(`${path} is not the keeper's pipe`), { code: "ESRCH" });
}
