// What is taken out of the agent's sandbox: to be kept, and for a verifier that has a sandbox of its own.
import { lstatSync, readdirSync } from "node:fs";
import { cp } from "node:fs/promises";
import { join, posix } from "node:path";
import type { RoundContext } from "../../../rollout/plan.js";
import { isWithin } from "../../../sandboxes/layout.js";
import { messageOf } from "../../../scope/message.js";
import type { Artifact } from "../harbor-task.js";
import type { LiveEnvironment } from "./environment.js";

/** Of one folder or file. All of a rollout's count towards --max-logs. */
const KEPT_BYTES_MAX = 1024 ** 3;
const FILE_BYTES_MIN = 512;

export interface CollectedArtifact extends Artifact {
  /** On the host, where no stage can reach it. */
  copy: string;
}

/** One that is missing or cannot be read fails nothing. */
export async function takeArtifacts(
  from: LiveEnvironment,
  listed: readonly Artifact[],
  warn: RoundContext["warn"],
): Promise<CollectedArtifact[]> {
  const { site, logs } = from;
  const own = (name: string): Artifact[] =>
    isEmpty(join(logs, name))
      ? []
      : [
          {
            source: `/logs/${name}`,
            destination: name === "agent" ? "../agent" : "logs/artifacts",
            exclude: [],
          },
        ];
  const taken: CollectedArtifact[] = [];
  for (const artifact of [...own("agent"), ...own("artifacts"), ...listed]) {
    const [source, copy] = [posix.resolve(site.workdir, artifact.source), site.freshPath()];
    await site
      .copyOut(source, copy, artifact.exclude, from.enter({}).mounts)
      .catch((error) => warn(`the artifact ${source} could not be copied: ${messageOf(error)}`));
    if (lstatSync(copy, { throwIfNoEntry: false })) taken.push({ ...artifact, source, copy });
  }
  return taken;
}

function isEmpty(folder: string): boolean {
  try {
    return lstatSync(folder).isDirectory() && readdirSync(folder).length === 0;
  } catch {
    return false;
  }
}

/** Each takes the place of whatever is at its path. */
export async function giveArtifacts(to: LiveEnvironment, taken: readonly CollectedArtifact[]): Promise<void> {
  const given = taken.filter(({ destination }) => !destination.startsWith(".."));
  // One inside another came with it, and a link on its way could now lead anywhere.
  const outermost = given.filter(
    ({ source }) => !given.some((other) => other.source !== source && isWithin(source, other.source)),
  );
  for (const { copy, source } of outermost)
    await to.site.copyIn(copy, source, { replaces: true, mounts: to.enter({}).mounts });
}

/** Into the state folder. Links are kept as they are, and never followed. */
export async function keep(source: string, destination: string, context: RoundContext): Promise<void> {
  let bytes = 0;
  const filter = (path: string): boolean => {
    const stats = lstatSync(path);
    const size = Math.max(stats.size, FILE_BYTES_MIN);
    const isWanted =
      (stats.isFile() || stats.isDirectory() || stats.isSymbolicLink()) && bytes + size <= KEPT_BYTES_MAX;
    if (isWanted) bytes += size;
    else context.warn("some of its files were not kept, for their kind or their size");
    return isWanted;
  };
  await cp(source, join(context.keptFolder(), destination), {
    recursive: true,
    verbatimSymlinks: true,
    filter,
  }).catch((error) => context.warn(`${destination} could not be kept: ${messageOf(error)}`));
  context.countKept(bytes);
}
