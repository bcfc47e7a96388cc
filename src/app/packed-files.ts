import { rename, rm } from "node:fs/promises";
import { saveArchive } from "../sandboxes/archive-file.js";
import { archiveOf } from "../sandboxes/local-files.js";
import { logPath, logSize } from "../store/logs.js";

/** Makes one log of a rollout's kept files, for the way to its gateway. A part of that may be there already, so it is made once. */
export async function packFiles(stateFolder: string, id: string): Promise<void> {
  if (logSize(stateFolder, id, "packed") !== undefined) return;
  const packed = logPath(stateFolder, id, "packed");
  const draft = `${packed}.draft`;
  await saveArchive(archiveOf(logPath(stateFolder, id, "files")), () => draft, true)
    .then(() => rename(draft, packed))
    // The score matters more than the files, which stay here.
    .catch(() => rm(draft, { force: true }));
}
