// What a mounted folder never shows an agent: keys, what Reins wrote of earlier runs, and sockets.
import { type Dirent, readdirSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { attempt } from "../scope/attempt.js";
import { isInstallation } from "./installations.js";
import { headOf, tailOf } from "./readable.js";

const KEY_FILE = /^\.env(rc|[.~_-](?!(example|sample|template|dist)$).*)?$|\.env$/;
const STATE_FILE = "reins.db";
const STATE_PART = /^(reins\.db.*|logs|locks)$/;
/** A rollout's folder on the host, which has the whole task. */
const WORKSPACE = /^reins-[\da-f-]{32,}$/;
/** These hold a great many files, and none of the user's. */
const NOT_SEARCHED = ["node_modules", "site-packages", "conda-meta", ".git"];
/** `--out` takes any name. Files with these are too many to open, and nobody gives results one. */
const NOT_RESULTS =
  /\.(jpe?g|png|gif|webp|svg|wav|mp[34]|flac|npy|pt|pyc?|[cm]?[jt]s|[ch](pp)?|rs|go|java|so|o)$/i;
/** The start of `--out`, of each format of `reins export`, and of `reins show --json`. */
const RESULTS =
  /^(index,sample,rollout_id,|\{\s*"(index": ?\d+,\s*("task_name"|"sample": ?\d+,\s*"rollout_id")|rollout_id":"[^"]*","index"|schema_version":"ATIF|id": ?"[^"]*",\s*"run"))/;
const PARQUET_FOOTER_BYTES = 64 * 1024;
const ENTRIES_BETWEEN_PAUSES = 500;
/** A search that takes longer than this is not repeated for every sandbox, but takes at most that share of the time. */
const QUICK_MS = 20;
const TIME_SHARE_MAX = 0.05;

/** Searches again for each sandbox, since a controller outlives many edits and many other runs. */
export class PrivateFiles {
  readonly #folders: string[];
  #found: Promise<string[]> = Promise.resolve([]);
  #staleAt = 0;

  constructor(
    sources: readonly string[] = [],
    private readonly named: readonly string[] = [],
  ) {
    this.#folders = [...new Set(sources)].filter(
      (path) => attempt(() => statSync(path).isDirectory()) && !isInstalled(path),
    );
  }

  find(): Promise<string[]> {
    const startedAt = performance.now();
    if (this.#folders.length === 0 || startedAt < this.#staleAt) return this.#found;
    this.#staleAt = Infinity;
    this.#found = search(this.#folders)
      // A file that is mounted by its own name is meant to be seen.
      .then((paths) => paths.filter((path) => !this.named.includes(path)))
      .finally(() => {
        const tookMs = performance.now() - startedAt;
        this.#staleAt = tookMs > QUICK_MS ? startedAt + tookMs / TIME_SHARE_MAX : 0;
      });
    return this.#found;
  }
}

const isInstalled = (folder: string): boolean =>
  NOT_SEARCHED.includes(basename(folder)) || isInstallation(folder);

async function search(roots: readonly string[]): Promise<string[]> {
  const found: string[] = [];
  const folders = [...roots];
  let count = 0;
  for (const folder of folders) {
    const entries = attempt(() => readdirSync(folder, { withFileTypes: true })) ?? [];
    if (WORKSPACE.test(basename(folder))) {
      found.push(folder);
      continue;
    }
    // `--state .` makes a state folder of the project itself, so only Reins's part of one is hidden.
    const isState = entries.some(({ name }) => name === STATE_FILE);
    for (const entry of entries) {
      const path = join(folder, entry.name);
      if ((isState && STATE_PART.test(entry.name)) || isPrivate(entry, path)) found.push(path);
      else if (entry.isDirectory() && !NOT_SEARCHED.includes(entry.name)) folders.push(path);
      if (++count % ENTRIES_BETWEEN_PAUSES === 0) await nextTurn();
    }
  }
  return found;
}

function isPrivate(entry: Dirent, path: string): boolean {
  if (entry.isSocket()) return true;
  // A venv is often called .env too.
  if (KEY_FILE.test(entry.name)) return attempt(() => statSync(path).isFile()) ?? false;
  if (!entry.isFile() || NOT_RESULTS.test(entry.name)) return false;
  const head = headOf(path).slice(0, 512);
  return (
    RESULTS.test(head) ||
    (head.startsWith("PAR1") && /rollout_id.{1,40}tries/s.test(tailOf(path, PARQUET_FOOTER_BYTES)))
  );
}
