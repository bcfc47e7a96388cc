import { sandboxProgramFile } from "../tree/keeper-path.js";
import { packageFile } from "../tree/package-files.js";

/** Reins's own places in every sandbox. native/sandbox knows some of them too. */
export const INSIDE = {
  root: "/reins",
  program: "/reins/bin/reins-sandbox",
  work: "/reins/work",
  home: "/reins/home",
  /** A stage's task and reward files. Each stage has another folder there. */
  stage: "/reins/stage",
  /** The host's system folders, for an agent that is mounted in an image. */
  host: "/reins/host",
  /** The sandbox's folder on the host. Only keepers see this and the next. */
  own: "/reins/private/own",
  sources: "/reins/private/sources",
} as const;

export const sandboxProgram = (): string => packageFile(sandboxProgramFile(process.arch));

/** Something of the host's that is seen in a sandbox. `source` holds no link. */
export interface Mount {
  source: string;
  target: string;
  isWritable?: boolean;
}

export const isWithin = (path: string, folder: string): boolean =>
  path === folder || path.startsWith(folder.endsWith("/") ? folder : `${folder}/`);
