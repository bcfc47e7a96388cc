// Looks at this machine's files. One that is absent or out of reach counts as empty.
import { closeSync, openSync, readdirSync, readFileSync, readSync, realpathSync, statSync } from "node:fs";
import { attempt } from "../scope/attempt.js";

const HEAD_BYTES = 4096;

export const realPath = (path: string): string | undefined => attempt(() => realpathSync.native(path));

export const namesIn = (folder: string): string[] => attempt(() => readdirSync(folder)) ?? [];

export const textOf = (file: string): string => attempt(() => readFileSync(file, "utf8")) ?? "";

/** In Latin-1, as is the tail. */
export const headOf = (file: string): string => partOf(file, 0, HEAD_BYTES);

export const tailOf = (file: string, size: number): string =>
  partOf(file, Math.max(0, (attempt(() => statSync(file).size) ?? 0) - size), size);

function partOf(file: string, start: number, size: number): string {
  const [fd, bytes] = [attempt(() => openSync(file, "r")), Buffer.allocUnsafe(size)];
  if (fd === undefined) return "";
  const count = attempt(() => readSync(fd, bytes, 0, size, start)) ?? 0;
  closeSync(fd);
  return bytes.toString("latin1", 0, count);
}
