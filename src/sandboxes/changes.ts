// What an agent has changed in a sandbox's files. native/sandbox/changes.c finds that out.
import { posix } from "node:path";
import { type Archive, type Entry, folderOf, NAMELESS } from "./archive.js";
import type { Mount } from "./layout.js";
import { archiveFrom } from "./stream/archives.js";
import type { SandboxStream } from "./stream/channels.js";

/**
 * Chooses files by shell patterns for their names, or for the last parts of their paths. A folder that is chosen takes
 * all that is in it. In a folder that a pattern with `!` names, only patterns with a slash count.
 */
export type Choice = { only: readonly string[] } | { except: readonly string[] };

/** The files as one stage sees them. */
export interface Changes {
  /** What the changes call the work folder. */
  readonly workdir: string;
  /** Later changes count from now. A walk of more than `entriesMax` may be given up, and all then counts as changed. */
  mark(entriesMax?: number): Promise<void>;
  hasAny(): Promise<boolean>;
  /** An archive of `/`. It has no entry if nothing has changed, and only that folder if nothing was chosen. */
  take(choice?: Choice): Archive;
  /** Makes those changes again. */
  restore(changes: Archive): Promise<void>;
}

export interface Watched {
  /** Each folder as the first process sees it, and where stages see it. */
  roots: readonly Mount[];
  mountPoints: readonly string[];
  workdir: string;
}

export function changesThrough(
  stream: SandboxStream,
  { roots, mountPoints, workdir }: Watched,
  restore: Changes["restore"],
): Changes {
  function ask(mode: string, patterns: readonly string[] = []): Archive {
    const lines = [
      ...roots.map(({ source, target }) => `r${source} ${target}`),
      ...patterns.map((pattern) => `p${pattern}`),
      ...mountPoints.map((path) => `m${path.replace(/\n.*/s, "")}`),
    ];
    return archiveFrom(stream, "changes", mode, `${lines.join("\n")}\0`);
  }
  return {
    workdir,
    mark: async () => void (await isEmpty(ask("mark"))),
    hasAny: async () => !(await isEmpty(ask("only"))),
    take: (choice) =>
      !choice ? ask("all") : "only" in choice ? ask("only", choice.only) : ask("except", choice.except),
    restore,
  };
}

export async function isEmpty(archive: Archive): Promise<boolean> {
  for await (const _ of archive) return false;
  return true;
}

/** Gives each entry with its whole path. */
export async function* withPaths(archive: Archive): AsyncGenerator<[path: string, entry: Entry]> {
  const folders: string[] = [];
  for await (const entry of archive) {
    const path = entry.depth === 0 ? "/" : posix.join(folders[entry.depth - 1] ?? "/", String(entry.name));
    folders[entry.depth] = path;
    yield [path, entry];
  }
}

/** The changes inside one folder, as an archive of that folder. */
export async function* changesIn(changes: Archive, folder: string): Archive {
  const depth = folder.split("/").filter(Boolean).length;
  const inside = folder.replace(/\/?$/, "/");
  yield { kind: "folder", depth: 0, name: NAMELESS, mode: 0o755, size: 0, content: [] };
  for await (const [path, entry] of withPaths(changes))
    if (entry.depth > depth && path.startsWith(inside)) yield { ...entry, depth: entry.depth - depth };
}

/** For a sandbox whose work folder is elsewhere. Nothing outside that folder is kept. */
export const movedChanges = (changes: Archive, from: string, to: string): Archive =>
  to === "/" ? changesIn(changes, from) : folderOf([[to, changesIn(changes, from)]]);
