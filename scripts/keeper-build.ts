import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, renameSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { keeperFile, sandboxProgramFile } from "../src/tree/keeper-path.js";

const ROOT = fileURLToPath(new URL("..", import.meta.url));

const sourcesIn = (folder: string): string[] =>
  readdirSync(join(ROOT, folder))
    .filter((name) => name.endsWith(".c"))
    .map((name) => `${folder}/${name}`);

const POSIX = sourcesIn("native/posix");
/** What each system adds to the portable core. */
const VARIANTS = {
  // Symbols are bound once, in the fork server, and not again in every keeper.
  linux: ["-D_GNU_SOURCE", "-Wl,-z,now", ...POSIX, ...sourcesIn("native/linux")],
  darwin: [...POSIX, "native/group/tree.c", "native/group/members-darwin.c"],
  win32: [...sourcesIn("native/windows"), "-lntdll"],
  /** The Linux keeper with other roles in place of the fork server's. It runs in any image, so it is static, and a ConfigMap must hold it, so it is stripped. */
  sandbox: [
    ...["-D_GNU_SOURCE", "-DIN_SANDBOX", "-static", "-s", ...POSIX, ...sourcesIn("native/sandbox")],
    ...sourcesIn("native/linux").filter((name) => !name.endsWith("/server.c")),
  ],
  /** The macOS keeper, for testing on Linux. */
  "group-on-linux": [
    "-D_GNU_SOURCE",
    ...POSIX,
    "native/group/tree.c",
    "native/group/members-linux.c",
    "native/linux/proc.c",
  ],
};
const WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion"];

export type Variant = keyof typeof VARIANTS;

export interface KeeperBuild {
  variant: Variant;
  output: string;
  /** Default: `CC`, or `cc`. */
  compiler?: string[];
  flags?: string[];
}

export const hasVariant = (name: string): name is Variant => name in VARIANTS;

export function buildKeeper({ variant, output, compiler, flags = [] }: KeeperBuild): void {
  const [program = "cc", ...prefix] = compiler ?? process.env.CC?.split(" ") ?? [];
  const options = ["-std=c11", "-O2", ...WARNINGS, ...flags, ...(process.env.CFLAGS?.split(" ") ?? [])];
  // Renamed into place, because a keeper that is running cannot be overwritten.
  const fresh = join(dirname(output), `new-${basename(output)}`);
  mkdirSync(dirname(output), { recursive: true });
  const inputs = [...sourcesIn("native"), ...VARIANTS[variant]];
  try {
    execFileSync(program, [...prefix, ...options, ...inputs, "-o", fresh], { cwd: ROOT, stdio: "inherit" });
  } catch (cause) {
    if ((cause as NodeJS.ErrnoException).code !== "ENOENT") throw cause;
    throw new Error(`Building the keeper needs the C compiler "${program}", which is not on PATH.`, {
      cause,
    });
  }
  renameSync(fresh, output);
}

export const buildsFor = (platform: Variant, arch: string): KeeperBuild[] => [
  { variant: platform, output: join(ROOT, keeperFile(platform, arch)) },
  ...(platform === "linux"
    ? [{ variant: "sandbox" as const, output: join(ROOT, sandboxProgramFile(arch)) }]
    : []),
];

const ZIG_SYSTEMS = { linux: "linux-musl", darwin: "macos", win32: "windows-gnu" };
const ZIG_PROCESSORS = { x64: "x86_64", arm64: "aarch64" };

/** Every keeper that a release carries. musl makes the Linux ones static. */
export const RELEASE_BUILDS: KeeperBuild[] = Object.entries(ZIG_SYSTEMS).flatMap(([platform, system]) =>
  Object.entries(ZIG_PROCESSORS).flatMap(([arch, processor]) =>
    buildsFor(platform as Variant, arch).map((build) => ({
      ...build,
      compiler: ["zig", "cc", "-target", `${processor}-${system}`],
      flags: ["-Werror", "-s"],
    })),
  ),
);
