import { existsSync } from "node:fs";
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
  /** Only the first process and the keepers see what is in it. */
  private: "/reins/private",
  /** The sandbox's own folders. */
  own: "/reins/private/own",
  /** Of an overlay of layers: what differs from the image. */
  upper: "/reins/private/own/upper",
  /** The volumes. A sandbox and its services that share one all have the same folder there. */
  volumes: "/reins/private/own/volumes",
  sources: "/reins/private/sources",
  /** The files of a second image, and the socket that they come over. */
  borrowed: "/reins/private/borrowed",
  lenderSocket: "/reins/private/lender/socket",
} as const;

/** Where homes are, on this machine and in an image. */
export const HOMES = ["/root", "/home"];

export const sandboxProgram = (): string => packageFile(sandboxProgramFile(process.arch));

/** The one for a processor as images or `uname` name it. Throws if this copy of Reins has none. */
export function sandboxProgramFor(architecture: string): string {
  const arch = { amd64: "x64", x86_64: "x64", aarch64: "arm64" }[architecture] ?? architecture;
  const path = packageFile(sandboxProgramFile(arch));
  if (existsSync(path)) return path;
  throw new Error(
    `${path} is missing. Install a release of Reins, or run \`npm run build\` in its checkout (\`npm run build:release\` for another system)`,
  );
}

/** What a stage sees at `target`: a path of the host with no link in it, or one of the sandbox's own folders. */
export interface Mount {
  source: string;
  target: string;
  isWritable?: boolean;
}

/** Where a sandbox sees a path of this machine: at the same path, but on Windows `C:\work` is `/c/work`. */
export const pathInside = (path: string): string =>
  process.platform === "win32"
    ? path.replaceAll("\\", "/").replace(/^(\w):/, (_, drive) => `/${drive.toLowerCase()}`)
    : path;

export function isWithin(path: string, folder: string): boolean {
  const [inner, outer] = [pathInside(path), pathInside(folder)];
  return inner === outer || inner.startsWith(outer.endsWith("/") ? outer : `${outer}/`);
}

/** The rest of a path that is within the folder, as a sandbox spells it. */
export const restOf = (path: string, folder: string): string =>
  pathInside(path).slice(pathInside(folder).length);
