// Task folders from a repository: `git+URL[@REF][#FOLDER]`.
import { existsSync, mkdirSync, mkdtempSync, renameSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join, posix } from "node:path";
import { BadInputError } from "../errors/bad-input.js";
import { inCache, keyOf } from "../sandboxes/images/cache.js";
import { isWithin } from "../sandboxes/layout.js";
import { realPath } from "../sandboxes/readable.js";
import { runTool } from "../sandboxes/tool.js";
import { messageOf } from "../scope/message.js";

const FETCH_MS_MAX = 60 * 60_000;
const PARTS = /^git\+((?:https?|ssh|git|file):\/\/([^/#]*)\/[^@#]+)(?:@([^#]+))?(?:#(.*))?$/s;
const WHOLE_COMMIT = /^([\da-f]{40}|[\da-f]{64})$/;

export const isGitUrl = (text: unknown): text is string =>
  typeof text === "string" && text.startsWith("git+");

export interface Checkout {
  /** On this machine. */
  folder: string;
  /** The same address with the commit for its ref, and with no ref. */
  pinned: string;
  unpinned: string;
}

/** Each commit is fetched once, and nothing in it is run. */
export async function checkOut(address: string, onNotice?: (message: string) => void): Promise<Checkout> {
  const [, url, authority = "", ref = "HEAD", inner = ""] = PARTS.exec(address) ?? [];
  // Before the address is quoted anywhere.
  if (/^git\+(https?:\/\/[^/]*|\w+:\/\/[^/]*:[^/]*)@/.test(address))
    refuse("A git address must hold no login, which would be recorded. Give it to git's credential helper");
  if (!url || authority.startsWith("-") || /^[-+]|[\s:]/.test(ref))
    refuse(`${address} is no git address. Write it as git+https://HOST/REPOSITORY@REF#FOLDER`);
  const commits = inCache(`tasks/${keyOf(url)}`);
  // A task at the top is named after its folder.
  const rootOf = (commit: string): string =>
    join(commits, commit, posix.basename(url, ".git").replace(/^\.*/, "") || "tasks");
  let commit = ref;
  if (!WHOLE_COMMIT.test(ref) || !existsSync(rootOf(ref))) {
    mkdirSync(commits, { recursive: true, mode: 0o700 });
    const scratch = mkdtempSync(join(commits, "new-"));
    try {
      commit = await fetchCommit(url, ref, scratch, rootOf);
    } catch (error) {
      refuse(`Cannot fetch ${ref} of ${url}: ${messageOf(error).replace(/\.$/, "")}`);
    } finally {
      await rm(scratch, { recursive: true, force: true });
    }
  }
  const folder = realPath(join(rootOf(commit), inner));
  if (!folder || !isWithin(folder, realPath(rootOf(commit)) ?? ""))
    refuse(`${url} has no folder ${inner} at ${commit}`);
  const fragment = inner && `#${inner}`;
  onNotice?.(`The tasks are those of commit ${commit}.`);
  return { folder, pinned: `git+${url}@${commit}${fragment}`, unpinned: `git+${url}${fragment}` };
}

function refuse(message: string): never {
  throw new BadInputError(`${message}. Nothing was run.`);
}

async function fetchCommit(
  url: string,
  ref: string,
  scratch: string,
  rootOf: (commit: string) => string,
): Promise<string> {
  // Inside a git hook, these name another repository.
  const { GIT_DIR: _dir, GIT_WORK_TREE: _tree, GIT_INDEX_FILE: _index, ...inherited } = process.env;
  const env = { ...inherited, GIT_TERMINAL_PROMPT: "0" };
  const git = async (...args: string[]): Promise<string> => {
    let said = "";
    const onOutput = (chunk: Buffer): void => {
      said = (said + chunk).slice(-4096);
    };
    const command = ["git", "-c", "core.autocrlf=false", "-c", "core.hooksPath=/dev/null", ...args];
    await runTool(command, { cwd: scratch, env, timeoutMs: FETCH_MS_MAX, onOutput }).catch((error) => {
      throw new Error(/^fatal: (.*)/m.exec(said)?.[1] ?? messageOf(error));
    });
    return said.trim();
  };
  await git("init", "--quiet");
  await git("remote", "add", "origin", url);
  const fetched = await git("fetch", "--quiet", "--depth=1", "origin", ref).then(
    () => "FETCH_HEAD",
    // A server finds no commit by the start of its name.
    (error) =>
      /^[\da-f]{4,}$/.test(ref) ? git("fetch", "--quiet", "origin").then(() => ref) : Promise.reject(error),
  );
  const commit = await git("rev-parse", "--verify", `${fetched}^{commit}`);
  if (existsSync(rootOf(commit))) return commit;
  const files = join(scratch, "files");
  mkdirSync(files);
  await git(`--work-tree=${files}`, "checkout", "--quiet", "--detach", commit);
  mkdirSync(join(rootOf(commit), ".."), { recursive: true });
  try {
    renameSync(files, rootOf(commit));
  } catch (error) {
    if (!existsSync(rootOf(commit))) throw error;
  }
  return commit;
}
