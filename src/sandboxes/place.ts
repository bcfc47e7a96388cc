// Where stages run. The host is the plainest sandbox, so the stages are written once.

import type { RawJson } from "../json/raw-json.js";
import type { Evidence, RewardFile } from "../scoring/evidence.js";
import type { FileAccess } from "../sessions/file-access.js";
import type { Launcher } from "./sandbox.js";
import type { Role } from "./site.js";
import type { Environment } from "./variables.js";

/** What a stage brings. */
export interface Entry {
  role: Role;
  task: RawJson;
  inherited: Environment;
  added: Environment;
  /** Files of the host that it must be able to read, by the variable that is to name each. */
  readable?: Environment;
}

/** What it is given. Its trees are started through this, so that their cleanup can be confirmed after a crash. */
export interface StageAccess extends Launcher {
  /** For an ACP agent's requests. Default: the host's. */
  files?: FileAccess;
  env: Environment;
  /** On the host, for its stdin. */
  taskFile: string;
  /** As the stage knows it. */
  workdir: string;
  /** A home of its own, which may not exist yet. */
  home: string;
  /** Where to start a command that was given for this folder of the host. */
  startIn(folder: string | undefined): string | undefined;
  readReward(): RewardFile;
  /** Lets a program of the host's change the work, while no agent runs. */
  editWork(edit: (folder: string) => Promise<void>): Promise<void>;
}

export interface Place {
  /** Each entry has task and reward files that no other stage can reach or know of. */
  enter(entry: Entry): StageAccess;
}

/** One rollout's scratch space, and the place of its stages. It is named by the claim's token, for a restart to find. */
export interface Space extends Place {
  /** On the host. */
  readonly workdir: string;
  /** For copies of the work folder. */
  readonly copies: string;
  /** An agent there can break what its check needs to start. */
  readonly isSandbox: boolean;
  /** It wrote more than it may, and was stopped for that. */
  readonly isOverfull: boolean;
  /** A controller, since making its signal takes longer than opening a folder does. */
  open(interrupted: Pick<AbortController, "signal">): Promise<void> | void;
  /** After a crash: whether the earlier trees are confirmed gone, soon. */
  isVacated(): Promise<boolean>;
  /** After a crash, for teardown. */
  reopen(): Promise<void> | void;
  /** A folder of the host that holds the work as it stands. */
  showWork(): Promise<string> | string;
  /** A path of the host that no stage can know beforehand. */
  freshPath(extension: string): string;
  /** Once every stage has ended. It adds what it saw to the details, and rejects if something may be left. */
  close(details: Evidence["details"], keepsWork: boolean): Promise<void> | void;
  /** `isVacant` means that no process of the rollout can be left in it. */
  remove(isVacant: boolean): Promise<void>;
}
