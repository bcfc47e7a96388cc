// An archive as a file of this machine. As separate files there, its entries could not keep every mode and owner.
import { createReadStream } from "node:fs";
import { writeFile } from "node:fs/promises";
import { type Archive, decode, type Entry, encode } from "./archive.js";

/** Gives the file's path. An archive with no entry gets no file, and by default nor does one of an empty folder. */
export async function saveArchive(
  archive: Archive,
  freshPath: () => string,
  keepsEmptyFolder = false,
): Promise<string | undefined> {
  const entries = archive[Symbol.asyncIterator]();
  const read: Entry[] = [];
  while (read.length < (keepsEmptyFolder ? 1 : 2) && (read[0]?.kind ?? "folder") === "folder") {
    const { value, done } = await entries.next();
    if (done) return undefined;
    read.push(value.kind === "folder" ? { ...value, content: [] } : value);
  }
  async function* all(): Archive {
    yield* read;
    yield* { [Symbol.asyncIterator]: () => entries };
  }
  const path = freshPath();
  await writeFile(path, encode(all())).finally(() => entries.return?.());
  return path;
}

export async function* loadArchive(path: string): Archive {
  const bytes = createReadStream(path);
  try {
    yield* decode(bytes);
  } finally {
    bytes.destroy();
  }
}
