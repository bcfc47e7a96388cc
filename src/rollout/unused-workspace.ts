// A rollout that is one model call starts no program, so it needs no work folder and no task file.
import type { Changes } from "../sandboxes/changes.js";
import { HostWorkspace } from "../sandboxes/host/workspace.js";
import type { Sandbox, Stage, Workspace } from "../sandboxes/sandbox.js";
import type { Plan } from "./plan.js";

export const needsNoFolder = ({
  sandbox,
  setup,
  teardown,
  steps,
  keep,
  save_work,
  seal_git,
}: Plan): boolean =>
  !(sandbox || setup || teardown || save_work || seal_git) &&
  (keep ?? "none") === "none" &&
  steps.every(({ agent, check }) => agent.run.startsNothing && !check);

function refuse(): never {
  throw new Error("this rollout has no folder to work in");
}

const NO_CHANGES: Changes = {
  workdir: "",
  mark: async () => {},
  hasAny: async () => false,
  take: refuse,
  restore: refuse,
};

const EMPTY_STAGE: Stage = {
  ...{ env: {}, taskFile: "", workdir: "", home: "", changes: NO_CHANGES },
  ...{ spawn: refuse, spawnShell: refuse, startIn: refuse },
  readReward: async () => null,
};

const NO_SANDBOX: Sandbox = {
  workdir: "",
  enter: async () => EMPTY_STAGE,
  put: refuse,
  get: refuse,
  stop: async () => {},
};

/** Its folder is made only for an output that overflows its log. */
export function unusedWorkspace(token: string): Workspace {
  let made: HostWorkspace | undefined;
  return {
    ...{ sandbox: NO_SANDBOX, keptWork: "", copies: "", isOverfull: false },
    ...{ reopen: refuse, isVacated: refuse, editWork: refuse },
    open() {},
    freshPath(extension) {
      if (!made) {
        made = new HostWorkspace(token);
        made.open();
      }
      return made.freshPath(extension);
    },
    close: async () => false,
    remove: async (isVacant) => made?.remove(isVacant),
  };
}
