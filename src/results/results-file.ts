import { randomBytes } from "node:crypto";
import {
  accessSync,
  constants,
  createReadStream,
  createWriteStream,
  existsSync,
  fstatSync,
  mkdirSync,
  realpathSync,
  renameSync,
  type Stats,
  statSync,
} from "node:fs";
import { rm } from "node:fs/promises";
import { basename, dirname, join, parse, relative, resolve } from "node:path";
import { createInterface } from "node:readline";
import type { Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { BadInputError } from "../errors/bad-input.js";
import { DATABASE_FILE } from "../store/store.js";

type Lines = AsyncIterable<string | Uint8Array>;

const statOf = (path: string): Stats | undefined => statSync(path, { throwIfNoEntry: false });
const isSameFile = (a: Stats | undefined, b: Stats | undefined): boolean =>
  a !== undefined && a.ino === b?.ino && a.dev === b.dev;

/** Windows refuses to describe a handle that may only be written to. */
function statOfOpen(fd: number): Stats | undefined {
  try {
    return fstatSync(fd);
  } catch {
    return undefined;
  }
}

/** Where `--out` goes. It never takes the place of anything that would then be lost. */
export class ResultsFile {
  /** As it was before the run. */
  readonly #found: Stats | undefined;

  /** Finds out before a long run, not after it, that its results could not be written. `-` is standard input. */
  constructor(
    private readonly path: string,
    inputs: readonly (string | undefined)[],
    stateFolder: string,
  ) {
    try {
      const found = statOf(path);
      this.#found = found;
      if (found?.isDirectory() || /[/\\]\.{0,2}$/.test(path)) throw new Error("it is a folder");
      if (found && !found.isFile()) return;
      const clash = inputs.findIndex(
        (input) => input !== undefined && isSameFile(found, input === "-" ? statOfOpen(0) : statOf(input)),
      );
      if (clash >= 0) throw new Error(clash === 0 ? "it is the task file" : "the run reads that file");
      const real = found ? realpathSync(path) : resolve(path);
      const state = existsSync(stateFolder) ? realpathSync(stateFolder) : resolve(stateFolder);
      if (
        basename(real).replace(/-(wal|shm|journal)$/, "") === DATABASE_FILE ||
        /^($|(logs|locks)([/\\]|$))/.test(relative(state, real))
      )
        throw new Error("it is part of a state folder");
      if (this.#stream) return;
      mkdirSync(dirname(real), { recursive: true });
      accessSync(dirname(real), constants.W_OK);
    } catch (error) {
      throw new BadInputError(
        `Cannot write the results to ${path}: ${(error as Error).message}. Nothing was run.`,
      );
    }
  }

  /** What the shell has opened is written to as it stands, so that `>>` appends. */
  get #stream(): (() => Writable) | undefined {
    const [found, { path }] = [this.#found, this];
    const own = [process.stdout, process.stderr].find((stream) => isSameFile(found, statOfOpen(stream.fd)));
    if (own) return () => own;
    const isDescriptor = /^\/(dev|proc\/\w+)\/fd\//.test(resolve(path));
    return found && (!found.isFile() || isDescriptor)
      ? () => createWriteStream(path, { flags: "a" })
      : undefined;
  }

  /** A file is replaced in one step, so a reader sees all of the results or none. */
  async write(
    lines: Lines,
    runName: string,
    isUnfinished: boolean,
  ): Promise<{ message: string; isDisplaced: boolean }> {
    const { path } = this;
    const written = { message: `Results are in ${path}.`, isDisplaced: false };
    const stream = this.#stream?.();
    if (stream) return streamResults(lines, stream).then(() => written);
    const target = existsSync(path) ? realpathSync(path) : path;
    const partial = `${target}.${randomBytes(4).toString("hex")}.partial`;
    try {
      await pipeline(lines, createWriteStream(partial, { flush: true, mode: this.#found?.mode }));
      const reason =
        (isUnfinished && (await holdsFinishedResults(target)) && "holds the results of a finished run") ||
        this.#change();
      const destination = reason ? besideOf(target, runName) : target;
      renameSync(partial, destination);
      return reason
        ? { message: `${path} ${reason}, so it is kept. Results are in ${destination}.`, isDisplaced: true }
        : written;
    } catch (error) {
      await rm(partial, { force: true });
      throw new Error(
        `Cannot write the results to ${path}: ${(error as Error).message}. They are safe: add --resume to write them again.`,
      );
    }
  }

  #change(): string | undefined {
    const [now, found] = [statOf(this.path), this.#found];
    const isUntouched = !now?.size || (isSameFile(now, found) && now.mtimeMs === found?.mtimeMs);
    return isUntouched ? undefined : "was written by something else while this run went on";
  }
}

/** Ends quietly if the reader has gone. */
export async function streamResults(lines: Lines, stream: Writable): Promise<void> {
  const end = stream !== process.stdout && stream !== process.stderr;
  await pipeline(lines, stream, { end }).catch((error: NodeJS.ErrnoException) => {
    if (error.code !== "EPIPE") throw error;
  });
}

async function holdsFinishedResults(path: string): Promise<boolean> {
  if (!statOf(path)?.size) return false;
  const input = createReadStream(path);
  try {
    for await (const line of createInterface({ input })) {
      const { state, reason, outcome } = JSON.parse(line);
      if (state === "queuing" || state === "running" || (reason ?? outcome?.cause) === "shutdown")
        return false;
    }
    return true;
  } catch {
    // It holds no results at all.
    return false;
  } finally {
    input.destroy();
  }
}

function besideOf(path: string, runName: string): string {
  const { dir, name, ext } = parse(path);
  for (let number = 1; ; number++) {
    const beside = join(
      dir,
      `${name}.${runName.replace(/[^\p{L}\p{N}_-]+/gu, "-")}${number > 1 ? `.${number}` : ""}${ext}`,
    );
    if (!existsSync(beside)) return beside;
  }
}
