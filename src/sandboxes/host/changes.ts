// What an agent has changed in its work folder on the host. Its path there is never the same twice, so the changes name
// the place that a sandbox's work folder has.
import type { BigIntStats } from "node:fs";
import { lstat, readdir } from "node:fs/promises";
import { type Archive, type Entry, folderOf, NAMELESS } from "../archive.js";
import { type Changes, changesIn, isEmpty } from "../changes.js";
import { INSIDE } from "../layout.js";
import { below, entryOf, extract } from "../local-files.js";

/** As in native/sandbox/changes.c: a setup may not make the same files twice, so its small ones are kept too. */
const SMALL_BYTES_MAX = 1024;

/** By name, in Latin-1. */
type Mark = Map<string, { stamp: string; inner: Mark }>;

const stampOf = (stats: BigIntStats): string =>
  stats.isDirectory() ? `${stats.mode}` : `${stats.mode} ${stats.ino} ${stats.size} ${stats.ctimeNs}`;

async function* childrenOf(folder: Buffer): AsyncGenerator<[name: Buffer, stats: BigIntStats]> {
  for (const name of await readdir(folder, "buffer")) {
    const stats = await lstat(below(folder, name), { bigint: true }).catch(() => {});
    if (stats) yield [name, stats];
  }
}

export function changesOnHost(workdir: string, isEmptyNow: () => boolean): Changes {
  const top = Buffer.from(workdir);
  let marked: Mark = new Map();

  async function markOf(folder: Buffer, budget: { left: number }): Promise<Mark> {
    const mark: Mark = new Map();
    for await (const [name, stats] of childrenOf(folder)) {
      if (budget.left-- <= 0) break;
      const inner = stats.isDirectory()
        ? await markOf(below(folder, name), budget).catch(() => new Map())
        : new Map();
      mark.set(name.toString("latin1"), { stamp: stampOf(stats), inner });
    }
    return mark;
  }

  /** `unsent` has the folders on the way that have not changed themselves. */
  async function* changed(
    folder: Buffer,
    mark: Mark,
    depth: number,
    unsent: Entry[],
    keepsSmall: boolean,
  ): AsyncGenerator<Entry> {
    const gone = new Set(mark.keys());
    for await (const [name, stats] of childrenOf(folder)) {
      const [path, before] = [below(folder, name), mark.get(name.toString("latin1"))];
      gone.delete(name.toString("latin1"));
      const isSame =
        before?.stamp === stampOf(stats) && !(keepsSmall && stats.isFile() && stats.size <= SMALL_BYTES_MAX);
      if (isSame && !stats.isDirectory()) continue;
      const owner = { uid: Number(stats.uid), gid: Number(stats.gid) };
      unsent.push({ ...(await entryOf(path, stats)), depth, name, mode: Number(stats.mode) & 0o7777, owner });
      if (!isSame) yield* unsent.splice(0);
      if (!stats.isDirectory()) continue;
      yield* changed(path, before?.inner ?? new Map(), depth + 1, unsent, keepsSmall);
      unsent.pop();
    }
    for (const name of gone) {
      yield* unsent.splice(0);
      yield { kind: "gone", depth, name: Buffer.from(name, "latin1"), mode: 0, size: 0, content: [] };
    }
  }

  async function* inWorkdir(keepsSmall: boolean): Archive {
    if (!(await lstat(top)).isDirectory()) throw new Error("its work folder is no longer a folder");
    yield* changed(
      top,
      marked,
      1,
      [{ kind: "folder", depth: 0, name: NAMELESS, mode: 0o755, size: 0, content: [] }],
      keepsSmall,
    );
  }

  return {
    workdir: INSIDE.work,
    async mark(entriesMax = Infinity) {
      marked = await markOf(top, { left: entriesMax });
    },
    hasAny: async () => (marked.size === 0 ? !isEmptyNow() : !(await isEmpty(inWorkdir(false)))),
    take: () => folderOf([[INSIDE.work, inWorkdir(true)]]),
    restore: async (changes) =>
      void (await extract(changesIn(changes, INSIDE.work), workdir, { isExact: true })),
  };
}
