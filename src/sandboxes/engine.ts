import type { SandboxSettings } from "../recipe/sandbox-settings.js";
import type { Stoppable } from "../scope/stoppable.js";
import type { Mount } from "./layout.js";
import type { Connection, Reconnection } from "./stream/frames.js";

/** The files that a sandbox starts from. */
export interface Image {
  /** As the user gave it. */
  name: string;
  /** For an engine with no image store, its folders from the top down. */
  layers?: string[];
  /** In the engine's image store, or what the engine pulls. */
  id?: string;
  env: Record<string, string>;
  workdir?: string;
  user?: string;
  entrypoint: string[];
  /** What a service runs, unless it is given a command. */
  command?: string[];
  healthcheck?: Healthcheck;
  /** Its settings were seen by running it, so its entrypoint, command and healthcheck are not known. */
  isOpaque?: boolean;
}

/** For an engine that gets its images by itself, from registries. */
export interface Puller {
  /** Where Reins pushes what it builds. */
  registry?: string;
  /** It also takes a file or a folder of this machine. */
  takesPaths?: boolean;
  /** What `reins-sandbox describe` prints in an image, less what the engine adds to every image. */
  describe(image: string, signal?: AbortSignal): Promise<string>;
}

/** What an image is made ready for: an engine that pulls, an engine's own store, or else an overlay of layers. */
export interface Target {
  /** Whether an image's other users exist, as apt and su need. */
  hasUsers: boolean;
  /** The program that keeps its images. */
  imageStore?: string;
  puller?: Puller;
  /** Those that it runs, as images name them, with the best first. Default: this machine's. */
  architectures?: readonly string[];
}

/** Why a sandbox ended before it was stopped. */
export interface Loss {
  /** Present if it went over a limit of its own. */
  limit?: "memory" | "disk";
  message: string;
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
  /**
   * A folder of this machine, if sandboxes of its group share a volume. An engine that `sharesFiles` finds it among
   * the mounts. Any other must give the whole group one folder of its own at `INSIDE.volumes`.
   */
  sharedFolder?: string;
  sharesNetwork: boolean;
  /** For the kernel to enforce over the whole sandbox, where the engine can. */
  limits: {
    cpus?: number;
    memoryBytesMax?: number;
    processesMax?: number;
    /** These three are what its task asks for, which a scheduler sets aside. */
    memoryBytes?: number;
    diskBytes?: number;
    gpus?: number;
  };
  /** An image whose files the first process borrows, for an engine that `lendsFiles`. */
  lender?: string;
  /** Aborted if the sandbox is no longer wanted before it has started. */
  signal: AbortSignal;
  /** Told why it cannot start yet. */
  onWait(reason: string | undefined): void;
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
  /** What the engine knows, once the stream has ended. */
  loss?(): Loss | undefined;
}

/** Starts one program in an image, and connects its stdin and stdout. That program, which is Reins's, does all the rest. */
export interface Engine extends Target {
  name: string;
  /** Of the settings, what a later process needs beside its name to `forget` a sandbox. */
  namespace?: SandboxSettings["namespace"];
  /** It mounts paths of this machine, and makes /reins a file system. Otherwise it brings Reins's program there itself. */
  sharesFiles: boolean;
  /** It can give a sandbox the files of a second image. */
  lendsFiles?: boolean;
  /** It enforces `limits.cpus`. Otherwise the sandbox is kept to some of this machine's processors. */
  limitsCpus: boolean;
  /** Its connections can drop, so a sandbox waits for its owner to attach again. */
  canAttach?: boolean;
  /**
   * The first process ends when its owner hangs up. `stop` comes after that. `group` is a sandbox and then its
   * services, with this one among them. They are started together with the same array, and stopped together.
   */
  start(request: EngineRequest, group: readonly EngineRequest[]): Promise<RunningSandbox>;
  /** The bytes that a sandbox has on this machine's disk. Without this, its first process counts them. */
  measure?(folder: string): Promise<number>;
  /** Empties a folder that holds files of users whom only the engine can act as. */
  empty?(folder: string): Promise<void>;
  /** Removes what the engine still holds of sandboxes whose owner died. */
  forget?(folders: readonly string[]): Promise<void>;
}

/** A line of the table in engines.ts, of the engines that Reins tries by itself. */
export interface EngineKind {
  /** What must be on the PATH, and Debian's package of it. */
  program: string;
  debianPackage: string;
  /** The programs that can hold an image for it. */
  imageStores: readonly string[];
  /** What to do if it cannot run a stage, and no restriction of the system explains that. */
  advice: string;
  /** A daemon makes its sandboxes, so neither this user's restrictions nor this machine's system matter. */
  hasDaemon?: boolean;
  /** Set-id programs, such as sudo, work in its sandboxes. */
  runsSetId?: boolean;
  make(): Engine | Promise<Engine>;
}
