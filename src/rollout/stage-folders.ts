// The fresh folders that cover paths of a task's image, such as /tests and /logs.
import { lstat } from "node:fs/promises";
import { type Archive, folderOf } from "../sandboxes/archive.js";
import type { Image } from "../sandboxes/engine.js";
import type { IsolatedSandbox } from "../sandboxes/isolated-sandbox.js";
import type { Mount } from "../sandboxes/layout.js";
import { archiveOf, extract } from "../sandboxes/local-files.js";
import type { Folder, StageSettings } from "./plan.js";

/** The paths at which each image is known to have nothing, which spares a process for each rollout. */
const absentPaths = new WeakMap<Image, Set<string>>();

export class StageFolders {
  /** The source of each folder, once a stage has wanted it. */
  readonly #folders = new Map<Folder, string>();
  /** Copies of what the image has at the paths that folders cover. */
  readonly #imageFiles = new Map<string, string>();

  /** Every stage has the `shared` ones. */
  constructor(
    private readonly sandbox: IsolatedSandbox,
    private readonly shared: readonly Folder[],
    private readonly freshPath: () => string,
  ) {}

  /** To be called before anything runs in the sandbox. */
  async saveImageFiles(): Promise<void> {
    for (const { path, hasImageFiles } of this.shared) if (hasImageFiles) await this.#saveImageFilesAt(path);
  }

  async mountsOf({ folders = [] }: StageSettings): Promise<Mount[]> {
    const mounts: Mount[] = [];
    for (const [target, folder] of new Map([...this.shared, ...folders].map((it) => [it.path, it])))
      mounts.push({ source: this.#folders.get(folder) ?? (await this.#make(folder)), target });
    return mounts;
  }

  async #saveImageFilesAt(path: string): Promise<void> {
    const image = this.sandbox.blueprint.image as Image;
    if (absentPaths.get(image)?.has(path)) return;
    const copy = this.freshPath();
    const isFolder = (await extract(this.sandbox.get(path), copy)) > 0 && (await lstat(copy)).isDirectory();
    if (isFolder) this.#imageFiles.set(path, copy);
    else absentPaths.set(image, new Set(absentPaths.get(image)).add(path));
  }

  async #make(folder: Folder): Promise<string> {
    const imageFiles = folder.hasImageFiles && this.#imageFiles.get(folder.path);
    const children = [
      ...(folder.subfolders ?? []).map((name) => [name, folderOf()] as const),
      ...Array.from(
        folder.files ?? [],
        ([name, path]) => [name, archiveOf(path, { followsLinks: true })] as const,
      ),
    ];
    // Root writes in the subfolders, so a plain user must not put a link in the place of one.
    const own = folderOf(children, folder.subfolders && 0o755);
    async function* files(): Archive {
      // The folder's own files come last, and so take the place of the image's.
      if (imageFiles) yield* archiveOf(imageFiles);
      for await (const entry of own) if (entry.depth > 0 || !imageFiles) yield entry;
    }
    const source = await this.sandbox.newFolder(runnableByAll(files(), folder.executable));
    this.#folders.set(folder, source);
    return source;
  }
}

/** Whichever user a stage has, it can run `executable` and all that the files' owner can. */
async function* runnableByAll(files: Archive, executable?: string): Archive {
  for await (const entry of files) {
    const isRunnable = entry.mode & 0o111 || (entry.depth === 1 && String(entry.name) === executable);
    yield entry.kind === "file" ? { ...entry, mode: isRunnable ? 0o755 : 0o644 } : entry;
  }
}
