import { statSync } from "node:fs";

/** False also if the path is out of reach. */
export function isFile(path: string): boolean {
  try {
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
