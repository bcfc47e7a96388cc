import { resolve } from "node:path";
import { KeeperError } from "./errors.js";
import { packageFile } from "./package-files.js";

const PLATFORMS = ["linux", "darwin", "win32"];

/** Relative to the package's root. */
export function keeperFile(platform: string, arch: string): string {
  return `native/bin/${platform}-${arch}/reins-keeper${platform === "win32" ? ".exe" : ""}`;
}

export const sandboxProgramFile = (arch: string): string => `native/bin/linux-${arch}/reins-sandbox`;

export function keeperPath(): string {
  if (process.env.REINS_KEEPER) return resolve(process.env.REINS_KEEPER);
  if (!PLATFORMS.includes(process.platform)) {
    throw new KeeperError(
      `Reins cannot own processes on ${process.platform}, so it starts none. Use Linux, macOS or Windows.`,
    );
  }
  // A CommonJS bundle has no `import.meta`.
  if (!import.meta.url) throw new KeeperError("Reins is bundled, so set REINS_KEEPER to its keeper's path.");
  return packageFile(keeperFile(process.platform, process.arch));
}
