// Where a rollout's stages run. The host is the plainest sandbox, so the stages are written once.
import type { RawJson } from "../json/raw-json.js";
import type { SandboxFacts } from "../recipe/sandbox-settings.js";
import type { RewardFile } from "../scoring/evidence.js";
import type { FileAccess } from "../sessions/file-access.js";
import type { SpawnOptions, spawn } from "../tree/spawn.js";
import type { Archive } from "./archive.js";
import type { Changes } from "./changes.js";
import type { Loss } from "./engine.js";
import type { Environment } from "./variables.js";

/** Its paths are those that its stages see. Files go in and out only as archives. */
export interface Sandbox {
  readonly workdir: string;
  /** Once it has ended by itself. */
  readonly loss?: Loss;
  /** Each stage has task and reward files that no other stage can reach or know of. */
  enter(request: StageRequest): Promise<Stage>;
  /** A folder is laid over what is there, unless it `replaces` that. */
  put(path: string, files: Archive, options?: { replaces?: boolean }): Promise<void>;
  /** Links are never followed. Reading it fails once it is larger than `bytesMax`. */
  get(path: string, options?: { exclude?: readonly string[]; bytesMax?: number }): Archive;
  /** Kills whatever still runs in it. */
  stop(): Promise<void>;
}

/** A check and a teardown come after the agent, and trust nothing that it left. */
export type Role = "agent" | "setup" | "check";

export interface StageRequest {
  role: Role;
  /** What it is called in the record of hosts. Default: its role. */
  name?: string;
  task: RawJson;
  inherited: Environment;
  added: Environment;
  /** Files that it must be able to read, by the variable that is to name each. */
  readable?: Readonly<Record<string, Archive>>;
  /** Its `changes` are marked while its files are made. */
  mark?: { entriesMax?: number };
}

export interface Launcher {
  spawn: typeof spawn;
  spawnShell(script: string, options?: SpawnOptions): ReturnType<typeof spawn>;
}

/** Its trees are started through this, so that their cleanup can be confirmed after a crash. */
export interface Stage extends Launcher {
  /** For an ACP agent's requests. Default: the host's. */
  files?: FileAccess;
  env: Environment;
  /** As a tree's stdin takes it. */
  taskFile: string;
  workdir: string;
  changes: Changes;
  /** A home of its own, which may not exist yet. */
  home: string;
  /** Where to start a command that the user gave in this folder. */
  startIn(folder: string | undefined): string | undefined;
  readReward(): Promise<RewardFile>;
}

/** What one rollout has on this machine: its sandboxes and its scratch files. A restart finds it by the claim's token. */
export interface Workspace {
  /** Once it is open. */
  readonly sandbox: Sandbox;
  /** Once it is closed with `keepsWork`: where the work is on this machine. */
  readonly keptWork: string;
  /** For copies of the work folder. */
  readonly copies: string;
  /** What a row says of it. */
  readonly facts?: SandboxFacts;
  /** It wrote more than it may, and was stopped for that. */
  readonly isOverfull: boolean;
  /** For how long Reins was cut off from its sandboxes. */
  readonly droppedMs?: number;
  /** Of the sandboxes that have ended by themselves. */
  losses?(): Promise<Loss[]>;
  /** Ends any wait for a sandbox. */
  cancelStarts?(): void;
  /** A controller, since making its signal takes longer than opening a folder does. */
  open(interrupted: Pick<AbortController, "signal">): Promise<void> | void;
  /** After a crash: whether the earlier trees are confirmed gone, soon. */
  isVacated(): Promise<boolean>;
  /** After a crash, for teardown. */
  reopen(): Promise<void> | void;
  /** A path on this machine that no stage can know beforehand. */
  freshPath(extension: string): string;
  /** Lets a program of this machine change the work, while no agent runs. */
  editWork(edit: (folder: string) => Promise<void>): Promise<void>;
  /**
   * Once every stage has ended. True if every process is gone, whatever became of its keeper. It rejects if something
   * could not be stopped.
   */
  close(keepsWork: boolean): Promise<boolean>;
  /** `isVacant` means that no process of the rollout can be left in it. */
  remove(isVacant: boolean): Promise<void>;
}
