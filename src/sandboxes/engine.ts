import type { EngineName } from "../recipe/sandbox-settings.js";
import type { Stoppable } from "../scope/stoppable.js";
import type { Mount } from "./layout.js";
import type { Connection, Reconnection } from "./stream/frames.js";

/** The files that a sandbox starts from. */
export interface Image {
  /** As the user gave it. */
  name: string;
  /** For bubblewrap, its folders from the top down. */
  layers?: string[];
  /** For a container engine. */
  id?: string;
  env: Record<string, string>;
  workdir?: string;
  user?: string;
  entrypoint: string[];
}

/** What an engine is asked to start. */
export interface EngineRequest {
  /** The sandbox's folder. With the engine's name, it is all that a later process needs to remove it. */
  folder: string;
  image?: Image;
  mounts: readonly Mount[];
  sharesNetwork: boolean;
  /** For the kernel to enforce over the whole sandbox, where the engine can. */
  limits: { cpus?: number; memoryBytesMax?: number; processesMax?: number };
  /** A stage will inherit this process's standard streams, which the engine may lend it. */
  inheritsStdio: boolean;
  command: readonly string[];
}

export interface RunningSandbox extends Stoppable {
  /** Resolves with the engine's last words once its first process is gone. */
  ended: Promise<string>;
  connection: Connection;
  /** The first process has this process's standard streams as descriptors 4 to 6. */
  hasLentStdio?: boolean;
  /** For an engine that `canAttach`. */
  attach?: Reconnection["attach"];
}

/** Makes namespaces and mounts. The first process in them, which is Reins's, does all the rest. */
export interface Engine {
  name: EngineName;
  /** Whether an image's other users exist, as apt and su need. */
  hasUsers: boolean;
  /** Its connections can drop, so a sandbox waits for its owner to attach again. */
  canAttach?: boolean;
  /** The first process ends when its owner hangs up. `stop` comes after that. */
  start(enclosure: EngineRequest): Promise<RunningSandbox>;
  /** The bytes that a sandbox has on disk. */
  measure(folder: string): Promise<number>;
  /** Empties a folder that holds files of a sandbox's users. */
  empty(folder: string): Promise<void>;
  /** Removes what the engine still holds of a sandbox whose owner died. */
  forget(folder: string): Promise<void>;
}

/** Keeps the end of what an engine says. */
export function lastWordsOf(stream: NodeJS.ReadableStream | null): () => string {
  let text = "";
  stream?.on("data", (chunk) => {
    text = (text + chunk).slice(-4096);
  });
  return () => text.trim().split("\n").slice(-2).join("; ");
}
