import { closeSync, constants, fstatSync, openSync } from "node:fs";
import { Socket } from "node:net";
import { resolve } from "node:path";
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

export function stdioFields(stdio: readonly Stdio[]): string[] {
  return stdio.map((kind, stream) =>
    typeof kind === "string"
      ? `${STREAM_NAMES[stream]}=${kind}:`
      : `${STREAM_NAMES[stream]}=${kind.append ? "append" : "file"}:${resolve(kind.file)}`,
  );
}

/** Opens the owner's end of a pipe that a Linux keeper made. */
export function openKeeperPipe(stream: number, path: string, inode: number): Socket {
  const writable = stream === 0;
  const fd = openSync(path, (writable ? constants.O_WRONLY : constants.O_RDONLY) | constants.O_NONBLOCK);
  const info = fstatSync(fd);
  if (info.isFIFO() && info.ino === inode) return new Socket({ fd, readable: !writable, writable });
  // The keeper has died, and its pid now belongs to something else.
  closeSync(fd);
  throw Object.assign(new Error(`${path} is not the keeper's pipe`), { code: "ESRCH" });
}
