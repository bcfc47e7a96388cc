// A control is the same rollout again, in a fresh sandbox, with something else in the agent's place.
import { createReadStream } from "node:fs";
import type { Agent } from "../../agents/agent.js";
import { loadArchive } from "../../sandboxes/archive-file.js";
import { NO_CALLS } from "../../scoring/calls.js";
import type { CheckControl, Evidence } from "../../scoring/evidence.js";
import { verdict } from "../../scoring/verdict.js";
import { exitOutcome } from "../../tree/outcome.js";
import { type Plan, type Step, withAgents } from "../plan.js";
import type { Capture } from "./capture.js";

/** What a rollout, or one of its controls, came to. */
export interface Attempt {
  evidence: Evidence;
  /** For each step whose agent ran. */
  captures: readonly Capture[];
  /** The files with what the agent printed. */
  printed: Partial<Record<"stdout" | "stderr", string>>;
}

/** Null if it has no score. */
export function rewardOf({ evidence }: Attempt): number | null {
  const { score, reward } = verdict(evidence, NO_CALLS);
  return score === null ? null : (reward ?? 0);
}

export const hostsMissedBy = ({ evidence }: Attempt): string[] =>
  evidence.details.sandbox?.missed_by_check ?? [];

/** Runs the controls of one rollout, and keeps the record of them. */
export class Experiments {
  readonly record: CheckControl[] = [];

  /** `attempt` carries out a plan, and `task` names the task among its recipe's. */
  constructor(
    private readonly plan: Plan,
    private readonly task: string,
    private readonly attempt: (plan: Plan) => Promise<Attempt>,
  ) {}

  get hasSolution(): boolean {
    return this.plan.steps.every(({ solution }) => solution);
  }

  /** With `refused`, the check cannot reach those hosts. */
  solution(refused?: readonly string[]): Promise<Attempt> {
    return this.#run(({ solution, agent }) => solution ?? agent, refused, true);
  }

  untouched(refused?: readonly string[]): Promise<Attempt> {
    return this.replay({ captures: [], printed: {} }, [], refused);
  }

  /** What an agent printed is part of its work. Its processes are not brought back. */
  replay(
    { captures, printed }: Omit<Attempt, "evidence">,
    parts: readonly ("work" | "hooks")[],
    refused?: readonly string[],
  ): Promise<Attempt> {
    const replaying =
      (index: number): Agent =>
      async (stage) => {
        const capture = captures[index];
        if (capture?.failure && parts.some((part) => !capture[part])) throw capture.failure;
        for (const path of parts.flatMap((part) => capture?.[part] ?? []))
          await stage.changes.restore(loadArchive(path));
        for (const name of index === 0 && parts.includes("work") ? (["stdout", "stderr"] as const) : [])
          for await (const chunk of printed[name] ? createReadStream(printed[name]) : [])
            stage.log(name).write(chunk);
        return { outcome: exitOutcome(0) };
      };
    return this.#run(({ agent }, index) => ({ ...agent, run: replaying(index) }), refused);
  }

  /** Records what a control came to. */
  note(control: CheckControl["control"], result: number | null): number | null {
    this.record.push({ control, result });
    return result;
  }

  /** The answer, if another sample of the task has asked already. */
  recall(question: string): number | undefined {
    return this.plan.knownResults?.get(`${this.task} ${question}`);
  }

  async once(question: string, ask: () => Promise<number | null>): Promise<number | null> {
    const answer = this.recall(question) ?? (await ask());
    if (answer !== null) this.plan.knownResults?.set(`${this.task} ${question}`, answer);
    return answer;
  }

  #run(
    agentOf: (step: Step, index: number) => Step["agent"],
    refusedToCheck?: readonly string[],
    isSolution = false,
  ): Promise<Attempt> {
    const { sandbox } = this.plan;
    return this.attempt({
      ...withAgents(this.plan, agentOf),
      ...{ keep: "none", save_work: false, calls: undefined, onStage: undefined, knownResults: undefined },
      isSolution,
      sandbox: sandbox && { ...sandbox, refusedToCheck },
    });
  }
}
