// A controller packs a rollout's artifacts and verifier files, and sends them as its `packed` log.
import { existsSync } from "node:fs";
import { rename, rm } from "node:fs/promises";
import { loadArchive } from "../sandboxes/archive-file.js";
import { extract } from "../sandboxes/local-files.js";
import { logPath, logSize } from "../store/logs.js";

/** A report that took too long is sent again, and must wait for the same unpacking. */
const unpacking = new Map<string, Promise<number>>();

/** Gives the bytes that it made. If it fails, the row still names the controller's copy. */
export function unpackFiles(stateFolder: string, id: string): Promise<number> {
  const [packed, folder] = [logPath(stateFolder, id, "packed"), logPath(stateFolder, id, "files")];
  const draft = `${folder}.draft`;
  async function unpack(): Promise<number> {
    const bytes = logSize(stateFolder, id, "packed");
    // A controller that shares this state folder has put them there itself.
    if (bytes === undefined || existsSync(folder)) return 0;
    try {
      await extract(loadArchive(packed), draft);
      await rename(draft, folder);
      return bytes;
    } finally {
      await Promise.all([draft, packed].map((path) => rm(path, { recursive: true, force: true })));
    }
  }
  const done =
    unpacking.get(folder) ??
    unpack()
      .catch(() => 0)
      .finally(() => unpacking.delete(folder));
  unpacking.set(folder, done);
  return done;
}
