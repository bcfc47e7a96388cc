import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

/** A file that ships with Reins. This module is two folders deep in the source, the library and the bundle. */
export const packageFile = (path: string): string => fileURLToPath(new URL(`../../${path}`, import.meta.url));

export const manifest = (): { version: string; description: string } =>
  JSON.parse(readFileSync(packageFile("package.json"), "utf8"));
