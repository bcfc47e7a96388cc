import { BadInputError } from "../errors/bad-input.js";
import { AGENT_OPTIONS, JOB_OPTIONS } from "../recipe/recipe.js";
import { TRIALS } from "../recipe/rules.js";
import { sandboxSettingsOf } from "../recipe/sandbox-settings.js";
import { type Audit, auditOf, type TrialResult, trialResultOf } from "../results/audit.js";
import { SHORTCUTS } from "../rollout/trials.js";
import type { ResultRow } from "../schemas/row.js";
import { checkOut, isGitUrl } from "../tasks/git-folder.js";
import { Batch, type BatchRequest, type Preparation, type Watcher } from "./batch.js";
import { NAMING_OPTIONS, type Options, optionsWhere } from "./options.js";
import { overriding, readRecipeFile } from "./recipes/file.js";
import type { LoadedRecipe } from "./recipes/load.js";
import { DOING_NOTHING } from "./recipes/oracle.js";
import { isFolder } from "./recipes/task-folders.js";

const LEFT_OUT = { ...AGENT_OPTIONS, ...JOB_OPTIONS, ...NAMING_OPTIONS, oracle: 0 };

/** Runs each task with its solution, with no work at all and with each shortcut, and names those whose rewards mislead. */
export async function validateTasks(
  request: BatchRequest & { triesShortcuts: boolean },
  preparation: Preparation,
  watcher: Watcher,
): Promise<Audit> {
  const { url, key, triesShortcuts } = request;
  if (request.tasks === "-")
    throw new BadInputError("The tasks are read several times, so they must be in a file.");
  const given = url === undefined ? await localOptions(request) : request.options;
  const isSandboxed = url !== undefined || sandboxSettingsOf(given, isFolder(request.tasks)) !== undefined;
  const leftOut = new Map<string, string>();
  const outcomes: TrialResult[] = [];
  const told = new Set<string>();
  // Each run would say the same of the same tasks.
  const onNotice = (message: string): void => {
    if (!told.has(message)) preparation.onNotice(message);
    told.add(message);
  };
  // A branch may move between two of the runs.
  const tasks = isGitUrl(request.tasks) ? (await checkOut(request.tasks, onNotice)).pinned : request.tasks;
  // Every trial but the solution has the same recipe.
  let loaded: LoadedRecipe | undefined;
  for (const trial of TRIALS) {
    const shortcut = trial === "solution" || trial === "nothing" ? undefined : SHORTCUTS[trial];
    if (shortcut && (!triesShortcuts || (shortcut.needsSandbox && !isSandboxed))) continue;
    // With the solution as its own agent, a recipe refuses the tasks that have none.
    const agent =
      url !== undefined ? {} : trial === "solution" ? { oracle: true } : { command: DOING_NOTHING };
    const options = { ...given, ...agent, ...(shortcut && { samples: 1 }), max_faults: 0 };
    const batch = await Batch.open(
      {
        tasks,
        url,
        key,
        options,
        recipe: url && request.recipe,
        trial: "oracle" in agent ? undefined : trial,
        loaded,
      },
      {
        onNotice,
        onLeftOut: (name, why) => leftOut.set(name, why),
        onChecked(_, own) {
          if (trial !== "solution") loaded = own;
        },
      },
    );
    try {
      onNotice(
        `Running ${batch.started.name}: ${shortcut?.words ?? (trial === "nothing" ? "an agent that does nothing" : "each task's solution")}`,
      );
      await batch.work(watcher);
      watcher.interrupted.throwIfAborted();
      for await (const row of rowsOf(batch)) outcomes.push(trialResultOf(row, trial, shortcut?.words));
    } finally {
      await batch.close();
    }
  }
  return auditOf(outcomes, leftOut);
}

async function localOptions({ tasks, options: flags, recipe }: BatchRequest): Promise<Options> {
  const all = recipe === undefined ? flags : overriding(await readRecipeFile(recipe), flags);
  if (!isFolder(tasks) && (all.solution === undefined || (all.check ?? all.expect) === undefined))
    throw new BadInputError("A task file needs both --solution SCRIPT and --check SCRIPT.");
  return {
    ...optionsWhere(all, (key) => !(key in LEFT_OUT)),
    namespace: all.engine === "kubernetes" ? all.namespace : undefined,
    // An ACP agent or a profile has a sandbox by default, and its tasks must be tried where it would run.
    sandbox: all.sandbox ?? (all.acp || all.profile !== undefined || undefined),
  };
}

async function* rowsOf({ backend, started }: Batch): AsyncGenerator<ResultRow> {
  for (let after = 0; ; ) {
    const page = await backend.runs.results(started.name, { after, wait: 0 });
    if (page.rows.length === 0) return;
    yield* page.rows;
    after = page.next_after;
  }
}
