// What an agent changed in its work folder, as a patch that git can apply again.
import { mkdir, writeFile } from "node:fs/promises";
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
import { findProgram } from "./tool.js";

const GIT_TIMEOUT_MS = 10 * 60_000;
const DIFF = ["-c", "core.quotePath=false", "diff", "--cached", "--binary", "--find-renames", "--no-color"];
/** Programs fill these by themselves, whether a `.gitignore` names them or not. */
const NOT_WORK = [".git", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", "node_modules"];
/** The work's own `.gitattributes` must not reword it. */
const ATTRIBUTES = "* -text -ident -filter !diff !eol !working-tree-encoding\n";

type Taker = (output: Readable) => void;

/** `a` is the work as the agent finds it, and `b` as it leaves it. */
export async function copyWork({ sandbox, copies }: Workspace, side: "a" | "b"): Promise<void> {
  async function* work(): Archive {
    let isFound = false;
    for await (const entry of sandbox.get(sandbox.workdir, { exclude: NOT_WORK })) {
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

/** As `git add --all` would see it: a new file that a `.gitignore` names is left out, but no file that was there. */
export async function diffCopies(copies: string, scope: Scope<Stoppable>, take: Taker): Promise<void> {
  const repository = join(copies, "git");
  await removeFolder(repository);
  for (const folder of ["objects", "refs", "info"])
    await mkdir(join(repository, folder), { recursive: true });
  await writeFile(join(repository, "HEAD"), "ref: refs/heads/main\n");
  await writeFile(join(repository, "info/attributes"), ATTRIBUTES);
  const add = ["-c", "core.compression=0", "-c", "core.excludesFile=", "add", "--all"];
  const [before, after] = [join(copies, "a"), join(copies, "b")];
  let tree: Promise<string> | undefined;
  await git([...add, "--force"], before, scope, { repository });
  await git(["write-tree"], before, scope, {
    repository,
    take: (output) => {
      tree = text(output);
    },
  });
  // The index knows files by their sizes and times, which an agent can keep as they were. Read from a tree, it knows none.
  const treeId = (await tree)?.trim() ?? "";
  await git(["read-tree", treeId], after, scope, { repository });
  await git(add, after, scope, { repository });
  await git([...DIFF, treeId], after, scope, { repository, take });
}

export function applyWork(patchFile: string, workdir: string, scope: Scope<Stoppable>): Promise<void> {
  return git(["apply", "--whitespace=nowarn", patchFile], workdir, scope);
}

export function requireGit(): void {
  if (!findProgram("git")) throw new BadInputError("--save-work needs git, which is not on the PATH.");
}

async function git(
  args: string[],
  cwd: string,
  scope: Scope<Stoppable>,
  { repository, take = (output) => output.resume() }: { repository?: string; take?: Taker } = {},
): Promise<void> {
  // No other repository and no user's settings, which could reword the patch or name a program to run.
  const nowhere = join(dirname(cwd), "no-git");
  const env = {
    ...process.env,
    GIT_DIR: repository ?? nowhere,
    GIT_CONFIG_GLOBAL: nowhere,
    GIT_CONFIG_NOSYSTEM: "1",
  };
  const tree = await scope.start((signal) =>
    spawn("git", args, { cwd, env, signal, stdio: ["ignore", "pipe", "pipe"], timeoutMs: GIT_TIMEOUT_MS }),
  );
  if (tree.stdout) take(tree.stdout);
  const [complaint, { exitCode, cause }] = await Promise.all([tree.stderr && text(tree.stderr), tree.done]);
  if (cause !== "exit" || exitCode !== 0)
    throw new Error(`git failed: ${complaint?.trim().split("\n").at(-1) || cause}`);
}
