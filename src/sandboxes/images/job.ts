// The fetching of one image: what is asked for, and what those who do the work share.
import type { Target } from "../engine.js";
import type { ToolOptions } from "../tool.js";
import type { Hold } from "./cache.js";

export type ImageOrigin =
  | { reference: string }
  | { path: string }
  /** A folder with a Dockerfile. */
  | Build;

export interface Build {
  context: string;
  /** Of all that it is built from, with the settings below. */
  digest: string;
  timeoutMs: number;
  /** Relative to the context. */
  dockerfile?: string;
  stage?: string;
  args?: Readonly<Record<string, string>>;
}

export type ImageSource = { name: string } & ImageOrigin;

/** How far one fetch has come. */
export interface Tally {
  downloadedBytes: number;
  /** Of the layers that the cache lacks, as they are downloaded. Zero where that cannot be told. */
  wantedBytes: number;
  addedBytes: number;
}

export interface Watcher {
  /** Stops the work, and afterwards lets go of the image. Without one, the image stays in use until this process ends. */
  signal?: AbortSignal;
  /** The cap on the cache. */
  bytesMax?: number;
  onProgress?(message: string): void;
  /** Waited for before the disk begins to fill. `missingBytes` is zero where that cannot be told. */
  admit?(tally: Readonly<Tally>, missingBytes: () => number): Promise<void>;
}

export interface Job {
  source: ImageSource;
  target: Target;
  /** Of its entry in the cache. */
  key: string;
  /** An empty folder for it to work in. */
  scratch: string;
  options: ToolOptions;
  bytesMax: number;
  tally: Tally;
  tell(step: string): void;
  admit(missingBytes?: () => number): Promise<void>;
  /** Makes another image ready in a store, as a build needs it. */
  holdBase(reference: string, tool: string): Promise<Pick<Hold, "release">>;
}
