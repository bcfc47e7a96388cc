import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

/** A local build links against this machine's C library, so it is never shipped. */
export type BuildKind = "local" | "release";

const stampFile = (keeper: string): string => `${keeper}.built-from`;

function stampOf(keeper: string, kind: BuildKind): string {
  const hash = createHash("sha256").update(readFileSync(keeper));
  const sources = readdirSync("native", { recursive: true, encoding: "utf8" })
    .filter((name) => /\.[ch]$/.test(name))
    .map((name) => name.replaceAll("\\", "/"));
  for (const name of sources.sort()) hash.update(readFileSync(join("native", name)));
  return `${kind} ${hash.digest("hex")}\n`;
}

export function stamp(keeper: string, kind: BuildKind): void {
  writeFileSync(stampFile(keeper), stampOf(keeper, kind));
}

/** Whether this very file was built from today's sources. */
export function isCurrent(keeper: string, kind: BuildKind): boolean {
  if (!existsSync(keeper) || !existsSync(stampFile(keeper))) return false;
  return readFileSync(stampFile(keeper), "utf8") === stampOf(keeper, kind);
}
