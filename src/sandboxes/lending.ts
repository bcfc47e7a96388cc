// Which of this machine's files a sandbox elsewhere gets as an image, and not as copies.
import { basename } from "node:path";
import type { Access } from "./access.js";
import type { Engine } from "./engine.js";
import { ARCHITECTURE } from "./images/contents.js";
import type { Watcher } from "./images/job.js";
import { lendingImage } from "./images/lent-files.js";
import { isInstallation } from "./installations.js";
import { isWithin } from "./layout.js";
import type { MountedAgent } from "./mounted-agent.js";
import { PrivateFiles } from "./private-files.js";
import { realPath } from "./readable.js";
import type { LentFiles } from "./steps.js";
import { isSystemPath } from "./system-folders.js";

/** Only a program for this machine's system and processor is of any use there. */
export const canLend = ({ lendsFiles, puller, architectures = [] }: Engine): boolean =>
  lendsFiles === true &&
  puller?.registry !== undefined &&
  process.platform === "linux" &&
  architectures.includes(ARCHITECTURE);

/** The mounted agent, and the packages that its script imports. Undefined if there are none. */
export async function lendInstalled(
  engine: Engine,
  { agent, scripts }: Access,
  mountedAgent: MountedAgent | undefined,
  watcher: Watcher,
): Promise<LentFiles | undefined> {
  const { puller } = engine;
  const given = agent.mounts.map(({ source }) => source);
  const packages = given.filter((path) => basename(path) === "node_modules" || isInstallation(path));
  const mounted = mountedAgent?.mounts.map(({ source }) => source) ?? [];
  const paths = [
    ...packages,
    ...mounted.filter((path) => !isSystemPath(path)),
    ...((await mountedAgent?.systemFiles()) ?? []),
  ];
  if (!puller || paths.length === 0) return undefined;
  const hidden = [...agent.hidden, ...scripts.hidden].flatMap((path) => realPath(path) ?? []);
  const without = [...hidden, ...(await new PrivateFiles(paths).find())];
  const list = { paths: [...new Set(paths)], folders: mounted.filter(isSystemPath), without };
  const within = given.filter((source) => paths.some((path) => isWithin(source, path)));
  return {
    image: await lendingImage(list, { ...engine, puller }, watcher),
    sources: [...mounted, ...within],
  };
}
