import { constants } from "node:fs";
import { type FileHandle, lstat, mkdir, open, realpath } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import {
  type ReadTextFileRequest,
  type ReadTextFileResponse,
  RequestError,
  type WriteTextFileRequest,
} from "@agentclientprotocol/sdk";
import { FILE_BYTES_MAX, type FileAccess, pathsOf } from "./file-access.js";

/** A link put in the file's place is not followed, and a named pipe does not block. Windows has neither flag. */
const GUARDS = (constants.O_NOFOLLOW ?? 0) | (constants.O_NONBLOCK ?? 0);

export const ON_THE_HOST: FileAccess = {
  realPath: realPathOfNew,
  read: (path) =>
    withFile(path, constants.O_RDONLY, (file, size) => {
      if (size > FILE_BYTES_MAX) throw refusal(`${path} is larger than ${FILE_BYTES_MAX} bytes`);
      return file.readFile("utf8");
    }),
  async write(path, content) {
    await mkdir(dirname(path), { recursive: true });
    await withFile(path, constants.O_WRONLY | constants.O_CREAT, async (file) => {
      await file.truncate();
      await file.writeFile(content);
    });
  },
};

/** Reads and writes files for an agent, inside its session's folders only. */
export class Files {
  /** One at a time: they happen in the order asked, and only one file is in memory. */
  #last: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly folders: readonly string[],
    private readonly access = ON_THE_HOST,
  ) {}

  read({ path, line, limit }: ReadTextFileRequest): Promise<ReadTextFileResponse> {
    return this.#enqueue(path, async (real) => {
      const text = await this.access.read(real);
      const start = afterLines(text, 0, (line ?? 1) - 1);
      return { content: text.slice(start, limit == null ? undefined : afterLines(text, start, limit)) };
    });
  }

  write({ path, content }: WriteTextFileRequest): Promise<void> {
    return this.#enqueue(path, (real) => this.access.write(real, content));
  }

  #enqueue<Result>(path: string, use: (real: string) => Promise<Result>): Promise<Result> {
    const result = this.#last
      .then(async () => use(await this.#confine(path)))
      .catch((error: NodeJS.ErrnoException) => {
        if (error instanceof RequestError) throw error;
        throw error.code === "ENOENT"
          ? RequestError.resourceNotFound(path)
          : refusal(`${path}: ${error.code}`);
      });
    this.#last = result.then(ignore, ignore);
    return result;
  }

  async #confine(path: string): Promise<string> {
    const { isAbsolute, relative, resolve, sep } = pathsOf(this.access);
    if (!isAbsolute(path)) throw refusal(`${path} is not an absolute path`);
    const { realPath = resolve } = this.access;
    const real = await realPath(resolve(path));
    for (const folder of this.folders) {
      const route = relative(await realPath(folder), real);
      if (route.split(sep)[0] !== ".." && !isAbsolute(route)) return real;
    }
    throw refusal(`${path} is outside the session's folders`);
  }
}

const ignore = (): void => {};

const refusal = (reason: string): RequestError => RequestError.invalidParams(undefined, reason);

/** Follows every link in the part of the path that exists. */
async function realPathOfNew(path: string): Promise<string> {
  try {
    return await realpath(path);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "ENOENT" || dirname(path) === path) throw error;
    if (await lstat(path).catch(ignore)) throw refusal(`${path} is a link to something that does not exist`);
    return join(await realPathOfNew(dirname(path)), basename(path));
  }
}

async function withFile<Result>(
  path: string,
  flags: number,
  use: (file: FileHandle, size: number) => Promise<Result>,
): Promise<Result> {
  const file = await open(path, flags | GUARDS);
  try {
    const stats = await file.stat();
    if (!stats.isFile()) throw refusal(`${path} is not a regular file`);
    return await use(file, stats.size);
  } finally {
    await file.close();
  }
}

function afterLines(text: string, start: number, count: number): number {
  let at = start;
  for (let passed = 0; passed < count && at < text.length; passed++)
    at = text.indexOf("\n", at) + 1 || text.length;
  return at;
}
