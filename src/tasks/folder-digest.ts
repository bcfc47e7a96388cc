import { createHash } from "node:crypto";
import { createReadStream, readFileSync, statSync } from "node:fs";
import { pipeline } from "node:stream/promises";

/** Of the names and contents, which is all that copying a folder is sure to keep. */
export async function digestOf(files: readonly [name: string, path: string][]): Promise<string> {
  const hash = createHash("sha256");
  for (const [name, path] of files) {
    const { size } = statSync(path);
    hash.update(`${name}\0${size}\0`);
    if (size < 2 ** 20) hash.update(readFileSync(path));
    else await pipeline(createReadStream(path), hash, { end: false });
  }
  return hash.digest("hex");
}
