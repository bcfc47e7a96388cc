// What is taken out of a task's sandbox: to be kept, and for a check that has a sandbox of its own.
import { posix } from "node:path";
import { type Archive, contentOf, folderOf, roomOf } from "../sandboxes/archive.js";
import { loadArchive, saveArchive } from "../sandboxes/archive-file.js";
import { isWithin } from "../sandboxes/layout.js";
import { extract } from "../sandboxes/local-files.js";
import { messageOf } from "../scope/message.js";
import type { Artifact, StageSettings } from "./plan.js";
import type { TaskSandbox } from "./task-sandbox.js";

/** Of one folder or file. All of a rollout's count towards --max-logs. */
const KEPT_BYTES_MAX = 1024 ** 3;

export interface TakenArtifact extends Artifact {
  /** Its archive, on the host, where no stage can reach it. */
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
    const taken: TakenArtifact[] = [];
    for (const artifact of artifacts) {
      const service = artifact.service === undefined ? undefined : from.services.named(artifact.service);
      const source = posix.resolve((service ?? from).workdir, artifact.source);
      const files = service?.get(source, artifact.exclude) ?? from.get(source, {}, artifact.exclude);
      // Most rollouts leave the folders in /logs as Reins made them.
      const isKeptEmpty = !from.isSubfolder(source);
      const copy = await saveArchive(files, () => from.freshPath(), isKeptEmpty).catch((error) =>
        this.warn(`the artifact ${source} could not be copied: ${messageOf(error)}`),
      );
      if (!copy) continue;
      await this.keep(loadArchive(copy), artifact.keptAs);
      taken.push({ ...artifact, source, copy });
    }
    return taken;
  }

  /** Each takes the place of whatever is at its path. One that cannot be given fails nothing. */
  async give(to: TaskSandbox, taken: readonly TakenArtifact[], check: StageSettings): Promise<void> {
    const given = taken.filter(({ isLog }) => !isLog);
    // An artifact inside another came with it, and a link on its way could now lead anywhere.
    const outermost = given.filter(
      ({ source }) => !given.some((other) => other.source !== source && isWithin(source, other.source)),
    );
    for (const { copy, source } of outermost) {
      const files = withoutLinksOut(loadArchive(copy), () =>
        this.warn(`the verifier was not given the links that lead out of ${source}`),
      );
      await to
        .replace(source, files, check)
        .catch(() => this.warn(`the artifact ${source} could not be given to the verifier`));
    }
  }

  /** Links are kept as they are, and never followed. */
  async keep(files: Archive, name: string): Promise<void> {
    const { warn } = this;
    let bytes = 0;
    async function* wanted(): Archive {
      for await (const entry of files) {
        if (entry.kind !== "other" && bytes + roomOf(entry) <= KEPT_BYTES_MAX) {
          bytes += roomOf(entry);
          yield entry;
        } else warn("some of its files were not kept, for their kind or their size");
      }
    }
    this.folder ??= this.makeFolder();
    // The name is part of the archive, since an earlier artifact may have left a link on its way.
    await extract(folderOf([[name, wanted()]]), this.folder).catch((error) =>
      warn(`${name} could not be kept: ${messageOf(error)}`),
    );
    this.bytes += bytes;
  }
}

/**
 * As in Harbor, since such a link could lead the check to its own answers. Only leading `..` are sure to climb
 * through folders: a later one may follow another link.
 */
async function* withoutLinksOut(files: Archive, onLeftOut: () => void): Archive {
  for await (const entry of files) {
    if (entry.kind !== "link") {
      yield entry;
      continue;
    }
    const target = await contentOf(entry);
    const text = target.toString("latin1");
    const parts = text.split("/").filter((part) => part !== "" && part !== ".");
    const climbs = parts.lastIndexOf("..") + 1;
    const staysInside = climbs < entry.depth && parts.slice(0, climbs).every((part) => part === "..");
    if (staysInside && !/^\/|\0/.test(text)) yield { ...entry, content: [target] };
    else onLeftOut();
  }
}
