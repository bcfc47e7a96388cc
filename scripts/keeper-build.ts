import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, renameSync } from "node:fs";
import { dirname } from "node:path";

const sourcesIn = (folder: string): string[] =>
  readdirSync(folder)
    .filter((name) => name.endsWith(".c"))
    .map((name) => `${folder}/${name}`);

/** What each kind of keeper adds to the portable core. */
const VARIANTS = {
  linux: () => ["-D_GNU_SOURCE", ...sourcesIn("native/posix"), ...sourcesIn("native/linux")],
};

export type Variant = keyof typeof VARIANTS;

export const WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion"];

export interface KeeperBuild {
  variant: Variant;
  output: string;
  compiler?: string[];
  flags?: string[];
}

export function buildKeeper({ variant, output, compiler, flags = [] }: KeeperBuild): void {
  const [program = "cc", ...prefix] = compiler ?? process.env.CC?.split(" ") ?? [];
  mkdirSync(dirname(output), { recursive: true });
  // Renamed into place, because a keeper that is running cannot be overwritten.
  const fresh = `${output}.new`;
  const sources = [...sourcesIn("native"), ...VARIANTS[variant]()];
  execFileSync(program, [...prefix, "-std=c11", "-O2", ...WARNINGS, ...flags, ...sources, "-o", fresh], {
    stdio: "inherit",
  });
  renameSync(fresh, output);
}
