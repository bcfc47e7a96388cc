import type { EngineName } from "../recipe/sandbox-settings.js";
import type { Stoppable } from "../scope/stoppable.js";
import type { Mount } from "./layout.js";
import type { Connection, Reconnection } from "./stream/frames.js";

/** The files that a sandbox starts from. */
export interface Image {
  /** As the user gave it. */
  name: string;
  /** For an engine with no image store, its folders from the top down. */
  layers?: string[];
  /** In the engine's image store. */
  id?: string;
  env: Record<string, string>;
  workdir?: string;
  user?: string;
  entrypoint: string[];
  /** What a service runs, unless it is given a command. */
  command?: string[];
  healthcheck?: Healthcheck;
}

/** As Docker runs it: first after one interval, and until it has failed `retries` times beyond the start period. */
export interface Healthcheck {
  command: string[];
  timeoutMs: number;
  intervalMs: number;
  startPeriodMs: number;
  retries: number;
}

/** What an engine is asked to start. */
export interface EngineRequest {
  /** The sandbox's folder on this machine. With the engine's name, it is all that a later process needs to remove it. */
  folder: string;
  image?: Image;
  /** None, unless the engine `sharesFiles`. */
  mounts: readonly Mount[];
  sharesNetwork: boolean;
  /** For the kernel to enforce over the whole sandbox, where the engine can. */
  limits: { cpus?: number; memoryBytesMax?: number; processesMax?: number };
  /** A stage will inherit this process's standard streams, which the engine may lend it. */
  inheritsStdio: boolean;
  command: readonly string[];
}

export interface RunningSandbox extends Stoppable {
  connection: Connection;
  /** Resolves with the engine's last words once its first process is gone. */
  ended: Promise<string>;
  /** The first process has this process's standard streams as descriptors 4 to 6. */
  hasLentStdio?: boolean;
  /** For an engine that `canAttach`. */
  attach?: Reconnection["attach"];
}

/** Starts one program in an image, and connects its stdin and stdout. That program, which is Reins's, does all the rest. */
export interface Engine {
  name: EngineName;
  /** Whether an image's other users exist, as apt and su need. */
  hasUsers: boolean;
  /** It mounts paths of this machine, and makes /reins a file system. Otherwise the image must hold Reins's program. */
  sharesFiles: boolean;
  /** It enforces `limits.cpus`. Otherwise the sandbox is kept to some of this machine's processors. */
  limitsCpus: boolean;
  /** Its connections can drop, so a sandbox waits for its owner to attach again. */
  canAttach?: boolean;
  /** The program that keeps its images. Without one, Reins unpacks their layers. */
  imageStore?: string;
  /** The first process ends when its owner hangs up. `stop` comes after that. */
  start(request: EngineRequest): Promise<RunningSandbox>;
  /** The bytes that a sandbox has on disk. */
  measure(folder: string): Promise<number>;
  /** Empties a folder that holds files of a sandbox's users. */
  empty?(folder: string): Promise<void>;
  /** Removes what the engine still holds of a sandbox whose owner died. */
  forget?(folder: string): Promise<void>;
}

/** A line of the table in engines.ts. */
export interface EngineKind {
  /** What must be on the PATH, and Debian's package of it. */
  program: string;
  debianPackage: string;
  /** The programs that can hold an image for it. */
  imageStores: readonly string[];
  /** What to do if it cannot run a stage, and no restriction of the system explains that. */
  advice: string;
  /** A daemon makes its sandboxes, so this user's restrictions do not apply. */
  hasDaemon?: boolean;
  /** Set-id programs, such as sudo, work in its sandboxes. */
  runsSetId?: boolean;
  make(): Engine | Promise<Engine>;
}
