import { accessSync, constants, createWriteStream, mkdirSync, realpathSync, statSync } from "node:fs";
import { rename, rm } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import type { Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { stringify } from "../json/raw-json.js";
import { BadInputError } from "../rollout/bad-input.js";
import type { Result } from "./results.js";

const CHUNK_LENGTH = 64 * 1024;

/** Finds out before a long run, not after it, that its results could not be written. */
export function requireWritable(path: string, tasksPath: string): void {
  try {
    const existing = statSync(path, { throwIfNoEntry: false });
    if (existing?.isDirectory()) throw new Error("it is a folder");
    if (existing && !existing.isFile()) return;
    const tasks = statSync(tasksPath, { throwIfNoEntry: false });
    if (existing && tasks && realpathSync(path) === realpathSync(tasksPath))
      throw new Error("it is the task file");
    mkdirSync(dirname(resolve(path)), { recursive: true });
    accessSync(dirname(resolve(path)), constants.W_OK);
  } catch (error) {
    throw new BadInputError(
      `Cannot write the results to ${path}: ${(error as Error).message}. Nothing was run.`,
    );
  }
}

/** A file is replaced in one step, so a reader sees all of the results or none. */
export async function writeResults(results: Iterable<Result>, path: string): Promise<void> {
  const existing = statSync(path, { throwIfNoEntry: false });
  if (existing && !existing.isFile()) return pipeline(asLines(results), createWriteStream(path));
  const target = existing ? realpathSync(path) : path;
  const partial = `${target}.partial`;
  try {
    await pipeline(asLines(results), createWriteStream(partial, { flush: true, mode: existing?.mode }));
    await rename(partial, target);
  } catch (error) {
    await rm(partial, { force: true });
    throw new Error(
      `Cannot write the results to ${path}: ${(error as Error).message}. They are safe: add --resume to write them again.`,
    );
  }
}

/** Ends quietly if the reader has gone. */
export async function streamResults(results: Iterable<Result>, stream: Writable): Promise<void> {
  await pipeline(asLines(results), stream, { end: false }).catch((error: NodeJS.ErrnoException) => {
    if (error.code !== "EPIPE") throw error;
  });
}

function* asLines(results: Iterable<Result>): Generator<string> {
  let chunk = "";
  for (const { row } of results) {
    chunk += `${stringify(row)}\n`;
    if (chunk.length < CHUNK_LENGTH) continue;
    yield chunk;
    chunk = "";
  }
  yield chunk;
}
