// What an agent changed in its work folder, as a patch that git can apply again.
import { mkdir } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { BadInputError } from "../errors/bad-input.js";
import type { Scope } from "../scope/scope.js";
import type { Stoppable } from "../scope/stoppable.js";
import { spawn } from "../tree/spawn.js";
import type { Archive } from "./archive.js";
import { removeFolder } from "./folders.js";
import { extract } from "./local-files.js";
import type { Workspace } from "./sandbox.js";

const GIT_TIMEOUT_MS = 10 * 60_000;
const DIFF = [
  "diff",
  "--no-index",
  "--no-prefix",
  "--binary",
  "--no-renames",
  "--no-color",
  "--no-ext-diff",
  "--no-textconv",
];

/** The copies stand side by side under the names that a patch gives its two sides. */
export async function copyWork({ sandbox, copies }: Workspace, side: "a" | "b"): Promise<void> {
  async function* work(): Archive {
    let isFound = false;
    for await (const entry of sandbox.get(sandbox.workdir, { exclude: [".git"] })) {
      // Whatever has taken the folder's place holds no work.
      if (entry.depth === 0 && entry.kind !== "folder") return;
      isFound = true;
      yield entry;
    }
    if (!isFound) throw new Error("its work folder is gone");
  }
  const copy = join(copies, side);
  await removeFolder(copy);
  await mkdir(copy, { recursive: true });
  await extract(work(), copy);
}

export function diffCopies(
  copies: string,
  scope: Scope<Stoppable>,
  take: (patch: Readable | null) => void,
): Promise<void> {
  // It exits 1 when there is a difference.
  return git([...DIFF, "a", "b"], copies, scope, [0, 1], take);
}

export function applyWork(patchFile: string, workdir: string, scope: Scope<Stoppable>): Promise<void> {
  return git(["apply", "--whitespace=nowarn", patchFile], workdir, scope, [0], (output) => output?.resume());
}

export async function requireGit(): Promise<void> {
  const tree = await spawn("git", ["--version"], { stdio: "ignore", timeoutMs: GIT_TIMEOUT_MS }).catch(
    () => undefined,
  );
  if ((await tree?.done)?.exitCode !== 0)
    throw new BadInputError("--save-work needs git, which is not on the PATH.");
}

async function git(
  args: string[],
  cwd: string,
  scope: Scope<Stoppable>,
  goodCodes: number[],
  take: (output: Readable | null) => void,
): Promise<void> {
  // No repository and no user's settings, which could reword the patch or name a program to run.
  const nowhere = join(dirname(cwd), "no-git");
  const env = { ...process.env, GIT_DIR: nowhere, GIT_CONFIG_GLOBAL: nowhere, GIT_CONFIG_NOSYSTEM: "1" };
  const tree = await scope.start((signal) =>
    spawn("git", args, { cwd, env, signal, stdio: ["ignore", "pipe", "pipe"], timeoutMs: GIT_TIMEOUT_MS }),
  );
  take(tree.stdout);
  const [complaint, { exitCode, cause }] = await Promise.all([tree.stderr && text(tree.stderr), tree.done]);
  if (cause !== "exit" || !goodCodes.includes(exitCode ?? -1))
    throw new Error(`git ${args[0]} failed: ${complaint?.trim().split("\n").at(-1) || cause}`);
}
