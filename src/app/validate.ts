import { BadInputError } from "../errors/bad-input.js";
import { AGENT_OPTIONS, JOB_OPTIONS } from "../recipe/recipe.js";
import type { ResultRow } from "../schemas/row.js";
import { formatReward } from "../wording/wording.js";
import { Batch, type BatchRequest, type Preparation, type Watcher } from "./batch.js";
import { NAMING_OPTIONS, optionsWhere } from "./options.js";
import { overriding, readRecipeFile } from "./recipes/file.js";
import { DOING_NOTHING } from "./recipes/oracle.js";
import { isFolder } from "./recipes/task-folders.js";

const LEFT_OUT = { ...AGENT_OPTIONS, ...JOB_OPTIONS, ...NAMING_OPTIONS };

export interface Finding {
  index: number;
  name: string | null;
  problem: string;
  /** Whose logs tell more. */
  rollout_id: string;
}

/** Runs each task with its solution and then with no work at all, and names those whose rewards mislead. */
export async function validateTasks(
  { tasks, options: flags, recipe }: Pick<BatchRequest, "tasks" | "options" | "recipe">,
  preparation: Preparation,
  watcher: Watcher,
): Promise<{ tasks: number; findings: Finding[] }> {
  const all = recipe === undefined ? flags : overriding(await readRecipeFile(recipe), flags);
  if (tasks === "-") throw new BadInputError("The tasks are read twice, so they must be in a file.");
  if (!isFolder(tasks) && (all.solution === undefined || all.check === undefined))
    throw new BadInputError("A task file needs both --solution SCRIPT and --check SCRIPT.");
  const options = {
    ...optionsWhere(all, (key) => !(key in LEFT_OUT)),
    // An ACP agent or a profile has a sandbox by default, and its tasks must be tried where it would run.
    sandbox: all.sandbox ?? (all.acp || all.profile !== undefined || undefined),
    max_faults: 0,
  };
  const findings: Finding[] = [];
  let count = 0;
  for (const oracle of [true, false]) {
    const agent = oracle ? { oracle } : { oracle, command: DOING_NOTHING };
    const batch = await Batch.open({ tasks, options: { ...options, ...agent } }, preparation);
    try {
      const { name, tasks: total } = batch.started;
      count = total;
      preparation.onNotice(
        `Running ${name}: ${oracle ? "each task's solution" : "an agent that does nothing"}`,
      );
      await batch.work(watcher);
      watcher.interrupted.throwIfAborted();
      for (let after = 0; ; ) {
        const page = await batch.backend.runs.results(name, { after, wait: 0 });
        findings.push(...page.rows.flatMap((row) => findingIn(row, oracle)));
        if (page.rows.length === 0) break;
        after = page.next_after;
      }
    } finally {
      await batch.close();
    }
  }
  return { tasks: count, findings: findings.sort((a, b) => a.index - b.index) };
}

function findingIn(row: ResultRow, isOracle: boolean): Finding[] {
  const { index, rollout_id, error, input, score } = row;
  const who = isOracle ? "its solution" : "doing nothing";
  if (score !== null && score >= 1 === isOracle) return [];
  const problem =
    score === null
      ? `${who} could not be scored`
      : `${who} ${isOracle ? "fails" : "passes"}, with ${formatReward(score)}`;
  const name = ["name", "task_id", "id"].map((field) => input.get(field)?.asText()).find(Boolean) ?? null;
  return [{ index, name, problem: error ? `${problem}: ${error}` : problem, rollout_id }];
}
