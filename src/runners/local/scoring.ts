import { CLEANUP_MESSAGE } from "../../controller/reports.js";
import type { Report } from "../../rollout/report.js";
import type { AgentEnding } from "./agent.js";
import { agentError, isAgentsOwn, scriptEnding } from "./endings.js";
import { readReward } from "./reward-file.js";
import type { ScriptRun } from "./stages.js";

/** What a shell answers for a command that it cannot run or find. */
const COULD_NOT_RUN = process.platform === "win32" ? [126, 127, 9009] : [126, 127];

/** What is known about a rollout, gathered as it goes. */
export interface Evidence {
  /** Absent if it was never tried. */
  agent?: AgentEnding;
  reward: number | null;
  /** The first thing that went wrong around the agent. */
  fault?: string;
  /** Every tree that this process started for the rollout was confirmed empty. */
  isClean: boolean;
}

export function hadFairTry({ outcome, isInfrastructureFault }: AgentEnding): boolean {
  return !(isInfrastructureFault ?? !isAgentsOwn(outcome.cause));
}

/** Throws if the check gave no verdict. */
export function rewardOfCheck({ outcome, rewardFile }: ScriptRun): number {
  if (outcome.cause !== "exit") throw new Error(`it ${scriptEnding(outcome)}`);
  if (COULD_NOT_RUN.includes(outcome.exitCode ?? 0)) {
    throw new Error(`it could not run (exit code ${outcome.exitCode})`);
  }
  return readReward(rewardFile) ?? (outcome.exitCode === 0 ? 1 : 0);
}

/** A failure of the infrastructure is never a reward of 0. */
export function score({
  agent,
  reward,
  fault,
  isClean,
}: Evidence): Pick<Report, "state" | "error" | "fault" | "reward"> {
  const errors = [agent && (agent.error ?? agentError(agent.outcome)), fault, !isClean && CLEANUP_MESSAGE];
  const error = errors.filter(Boolean).join("; ");
  if (!agent || !hadFairTry(agent) || fault !== undefined || !isClean) {
    return { state: "failed", error, fault: "infrastructure", reward: null };
  }
  return error
    ? { state: "failed", error, fault: "agent", reward }
    : { state: "succeeded", error: null, fault: null, reward };
}
