// What is taken out of a task's sandbox: to be kept, and for a check that has a sandbox of its own.
import { lstatSync, readdirSync } from "node:fs";
import { cp } from "node:fs/promises";
import { join, posix } from "node:path";
import { isWithin } from "../sandboxes/layout.js";
import { messageOf } from "../scope/message.js";
import type { Artifact } from "./plan.js";
import type { TaskSandbox } from "./task-sandbox.js";

/** Of one folder or file. All of a rollout's count towards --max-logs. */
const KEPT_BYTES_MAX = 1024 ** 3;
const FILE_BYTES_MIN = 512;

export interface TakenArtifact extends Artifact {
  /** On the host, where no stage can reach it. */
  copy: string;
}

/** The files that stay with one rollout's logs. */
export class KeptFiles {
  bytes = 0;
  /** Once something has been kept. */
  folder: string | undefined;

  constructor(
    private readonly makeFolder: () => string,
    private readonly warn: (message: string) => void,
  ) {}

  /** Copies artifacts out and keeps them. One that is missing or cannot be read fails nothing. */
  async take(from: TaskSandbox, artifacts: readonly Artifact[] = []): Promise<TakenArtifact[]> {
    const { site } = from;
    const taken: TakenArtifact[] = [];
    for (const artifact of artifacts) {
      const [source, copy] = [posix.resolve(site.workdir, artifact.source), site.freshPath()];
      if (isEmptySubfolder(from, source)) continue;
      await site
        .copyOut(source, copy, artifact.exclude, from.mounts())
        .catch((error) => this.warn(`the artifact ${source} could not be copied: ${messageOf(error)}`));
      if (!lstatSync(copy, { throwIfNoEntry: false })) continue;
      await this.keep(copy, artifact.keptAs);
      taken.push({ ...artifact, source, copy });
    }
    return taken;
  }

  /** Links are kept as they are, and never followed. */
  async keep(source: string, name: string): Promise<void> {
    let bytes = 0;
    const filter = (path: string): boolean => {
      const stats = lstatSync(path);
      const size = Math.max(stats.size, FILE_BYTES_MIN);
      const isWanted =
        (stats.isFile() || stats.isDirectory() || stats.isSymbolicLink()) && bytes + size <= KEPT_BYTES_MAX;
      if (isWanted) bytes += size;
      else this.warn("some of its files were not kept, for their kind or their size");
      return isWanted;
    };
    this.folder ??= this.makeFolder();
    await cp(source, join(this.folder, name), { recursive: true, verbatimSymlinks: true, filter }).catch(
      (error) => this.warn(`${name} could not be kept: ${messageOf(error)}`),
    );
    this.bytes += bytes;
  }
}

/** Spares a process for most rollouts' /logs. It looks only one level down, where no link can lie on the way. */
function isEmptySubfolder(sandbox: TaskSandbox, path: string): boolean {
  const isSubfolder = sandbox.mounts().some(({ target }) => target === posix.dirname(path));
  const folder = isSubfolder && sandbox.hostPathOf(path);
  try {
    return !!folder && lstatSync(folder).isDirectory() && readdirSync(folder).length === 0;
  } catch {
    return false;
  }
}

/** Each takes the place of whatever is at its path. */
export async function giveArtifacts(to: TaskSandbox, taken: readonly TakenArtifact[]): Promise<void> {
  const given = taken.filter(({ isLog }) => !isLog);
  // An artifact inside another came with it, and a link on its way could now lead anywhere.
  const outermost = given.filter(
    ({ source }) => !given.some((other) => other.source !== source && isWithin(source, other.source)),
  );
  for (const { copy, source } of outermost)
    await to.site.copyIn(copy, source, { replaces: true, mounts: to.mounts() });
}
