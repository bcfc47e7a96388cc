import type { Claim } from "../controller/ports.js";
import type { Environment } from "../sandboxes/variables.js";
import type { Logs } from "../store/logs.js";
import type { HostWatch } from "./host-watch.js";
import type { Plan } from "./plan.js";

export interface LocalRunnerOptions {
  /** Says how to run a rollout. If it throws, that rollout fails with the message. */
  plan(claim: Claim): Plan;
  /** What every agent inherits, and what the scripts do if that differs. */
  env: Environment;
  scriptEnv?: Environment;
  logs: Pick<Logs, "prepare" | "take" | "keep" | "discardEarlier" | "sizesOf" | "emptyFile">;
  /** The cap on each log file. */
  logBytesMax: number;
  host?: HostWatch;
  /** For a control: where to put what must outlast its own workspace. */
  freshPath?(extension: string): string;
}

/** A control's logs are not kept. They lie among its rollout's files, and go with those. */
export const forControls = (
  options: LocalRunnerOptions,
  freshPath: (extension: string) => string,
): LocalRunnerOptions => ({
  ...options,
  freshPath,
  logs: {
    prepare: (_, name) => freshPath(name),
    take: (bytes) => bytes,
    keep: async () => {},
    discardEarlier() {},
    sizesOf: () => [],
    emptyFile: "",
  },
});
