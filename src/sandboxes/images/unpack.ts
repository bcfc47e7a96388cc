// From an archive to a folder that an overlay can use.
import { createHash } from "node:crypto";
import { createReadStream, mkdirSync } from "node:fs";
import { open } from "node:fs/promises";
import { pipeline } from "node:stream";
import { createGunzip } from "node:zlib";
import { spawn } from "../../tree/spawn.js";
import { sandboxProgram } from "../layout.js";
import { findProgram, runTool, type ToolOptions } from "../tool.js";
import { userMaps } from "../user-maps.js";

const CHUNK_BYTES = 1024 * 1024;
const GZIP_START = "1f8b";
/** By how its files begin. */
const DECOMPRESSORS = { "28b52ffd": "zstd", fd377a585a00: "xz", "425a6839": "bzip2" };

export class DigestCheck {
  bytes = 0;
  readonly #hash = createHash("sha256");

  constructor(private readonly expected: string) {}

  add(chunk: Buffer): void {
    this.#hash.update(chunk);
    this.bytes += chunk.length;
  }

  matches(): boolean {
    return `sha256:${this.#hash.copy().digest("hex")}` === this.expected;
  }
}

/** With its files' owners, as the sandbox's users. tar refuses a name with `..`, and writes through no link that leads out. */
export async function untar(
  archive: string | AsyncIterable<Buffer>,
  folder: string,
  options: ToolOptions,
): Promise<void> {
  const { asRoot, hasRange } = userMaps();
  mkdirSync(folder, { mode: 0o755 });
  const [file, input] = typeof archive === "string" ? [archive] : ["-", archive];
  const flags = ["--force-local", "--blocking-factor=512", hasRange ? "--numeric-owner" : "--no-same-owner"];
  const noDevices = ["--anchored", "--exclude=dev/*", "--exclude=./dev/*"];
  // Its last words say only that there were errors.
  let complaint: string | undefined;
  const onOutput = (chunk: Buffer): void => {
    complaint ??= /^tar: (?!Removing leading|Exiting|Ignoring)(.+)/m.exec(String(chunk))?.[1];
  };
  const command = [...asRoot, "tar", "-x", "-B", ...flags, ...noDevices, "-f", file, "-C", folder];
  await runTool(command, { ...options, input, onOutput }).catch((error) => {
    throw complaint ? new Error(`its archive cannot be unpacked: ${complaint.slice(0, 300)}`) : error;
  });
}

async function* uncompressed(path: string): AsyncGenerator<Buffer> {
  const file = await open(path);
  const { buffer } = await file.read(Buffer.alloc(8)).finally(() => file.close());
  const start = buffer.toString("hex");
  const [, program] = Object.entries(DECOMPRESSORS).find(([magic]) => start.startsWith(magic)) ?? [];
  if (!program) {
    const bytes = createReadStream(path, { highWaterMark: CHUNK_BYTES });
    const isGzip = start.startsWith(GZIP_START);
    return yield* isGzip ? pipeline(bytes, createGunzip({ chunkSize: CHUNK_BYTES }), () => {}) : bytes;
  }
  if (!findProgram(program)) throw new Error(`a layer is compressed with ${program}, which is not installed`);
  await using tree = await spawn(program, ["-dc", path], { stdio: ["ignore", "pipe", "ignore"] });
  yield* tree.stdout ?? [];
}

/**
 * Each layer gets a folder of its own, so that no link in one can lead the next one's files astray. Other images will
 * take it for the layer with that digest, so the digest is checked. `onUnpacked` may throw to end it.
 */
export async function unpackLayer(
  { path, digest }: { path: string; digest: string },
  folder: string,
  onUnpacked: (bytes: number) => void,
  options: ToolOptions,
): Promise<void> {
  const check = new DigestCheck(digest);
  let failure: unknown;
  async function* checked(): AsyncGenerator<Buffer> {
    try {
      for await (const chunk of uncompressed(path)) {
        check.add(chunk);
        onUnpacked(chunk.length);
        yield chunk;
      }
    } catch (error) {
      failure = error;
    }
  }
  const chunks = checked();
  // tar stops reading at the archive's end, but the digest also covers the padding after it.
  const unclosable = { [Symbol.asyncIterator]: () => ({ next: () => chunks.next() }) };
  try {
    await untar(unclosable, folder, options);
    for await (const _ of chunks);
  } catch (error) {
    failure ??= error;
    await chunks.return(undefined);
  }
  if (failure) throw failure;
  if (!check.matches()) throw new Error(`its layer ${digest} has another digest`);
  await runTool([...userMaps().asRoot, sandboxProgram(), "whiteouts", folder], options);
}
