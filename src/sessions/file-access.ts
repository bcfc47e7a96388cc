import path, { type PlatformPath } from "node:path";

export const FILE_BYTES_MAX = 16 * 1024 * 1024;

/** Where an agent's files are. A failure carries the system's `code`. */
export interface FileAccess {
  /** Follows links, so that none leads out of the session's folders. A sandbox has no need to. */
  realPath?(path: string): Promise<string>;
  read(path: string): Promise<string>;
  write(path: string, content: string): Promise<void>;
}

/** A sandbox's paths are Linux's, wherever Reins runs. */
export const pathsOf = (access: FileAccess | undefined): PlatformPath =>
  access && !access.realPath ? path.posix : path;
