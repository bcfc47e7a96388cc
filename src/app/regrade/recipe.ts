import { BadInputError } from "../../errors/bad-input.js";
import { digestOf } from "../../recipe/description.js";
import { mappedField } from "../../recipe/placeholders.js";
import { type Recipe, SCRIPT_OPTIONS } from "../../recipe/recipe.js";
import { SANDBOX_OPTIONS, sandboxSettingsOf } from "../../recipe/sandbox-settings.js";
import { requireGit } from "../../sandboxes/saved-work.js";
import type { RunReport } from "../../schemas/evaluation.js";
import type { Inspection } from "../../schemas/inspection.js";
import { type LoadedRecipe, loadRecipe } from "../recipes/load.js";
import { DOING_NOTHING } from "../recipes/oracle.js";
import type { SandboxContext } from "../recipes/sandbox.js";
import { scriptsOf } from "../recipes/scripts.js";
import { replayAgent } from "./replay.js";

/** The settings that the new run has for itself. The rest describe the agent, whose outputs they still are. */
const isScoring = (key: string): boolean => key in SCRIPT_OPTIONS || key in SANDBOX_OPTIONS;

/** The old run's setup and variables around a new check. Throws if that check needs what was not saved. */
export async function regradingRecipe(
  earlier: RunReport,
  { output_only: isOutputOnly, ...given }: Recipe & { output_only?: boolean; judge?: string },
  inspection: Inspection,
  isRemote: boolean,
  context: SandboxContext,
): Promise<LoadedRecipe> {
  const { name, recipe: before } = earlier;
  const output_only = isOutputOnly || given.expect !== undefined;
  const old = before.settings as Omit<Recipe, "timeout" | "grace" | "check_timeout">;
  const refuse = (why: string): never => {
    throw new BadInputError(`Cannot regrade "${name}": ${why}. Nothing was scored.`);
  };
  const hasFolders = Object.keys(before.files).some((path) => path.endsWith("/"));
  const task_folders =
    given.task_folders ??
    (hasFolders && !isRemote ? (old.task_folders ?? earlier.source) : undefined) ??
    undefined;
  if (hasFolders && task_folders === undefined) refuse("name its tasks with --task-folders FOLDER");
  if (!hasFolders && task_folders !== undefined) refuse("its tasks were not folders");
  if (!hasFolders && (given.check ?? given.expect) === undefined)
    refuse("name the new check with --check SCRIPT or --expect FIELD");
  // Only the operator names commands, and a gateway's description of a recipe is no operator's word.
  const { setup, teardown } = isRemote ? ({} as Recipe) : old;
  const fields = Object.entries(old.env ?? {}).filter(([, source]) => mappedField(source));
  const { check_faults, reward_key, check_memory, seal_git } = old;
  // The check runs the agent's work, so it gets a sandbox if the agent had one. A gateway opens nothing up.
  const inherited = sandboxSettingsOf(isRemote ? { sandbox: old.sandbox } : old);
  if (isRemote && old.image && given.image === undefined && given.sandbox !== false)
    refuse(`it ran in an image. Give that again: --image ${JSON.stringify(old.image)}`);
  const recipe = {
    ...(given.sandbox !== false && inherited),
    setup,
    teardown,
    check_faults,
    reward_key,
    check_memory,
    seal_git,
    ...given,
    task_folders,
    env: { ...Object.fromEntries(fields), ...given.env },
  };

  const checkText = [
    recipe.check,
    ...scriptsOf({
      check: recipe.check,
      folders: recipe.folders,
      image: recipe.image,
      mount: recipe.mount,
    }).values(),
  ].join("\n");
  const readsWork = hasFolders || checkText.includes("REINS_WORKDIR");
  const unless = ". If the check reads only what the agent printed, add --output-only";
  if (old.keep_leftovers && !output_only)
    refuse(`its check ran beside what the agent had left running, which cannot be saved${unless}`);
  if (!old.save_work && !output_only && (readsWork || (await hasLeftFiles(inspection, name))))
    refuse(`the agent's files were not saved. Run it again with --save-work${unless}`);
  const restoresWork = old.save_work === true && !output_only;
  if (old.setup !== undefined && recipe.setup === undefined && restoresWork)
    refuse(
      `its work was saved as changes to what its setup made. Give that again: --setup ${JSON.stringify(old.setup)}`,
    );
  const unknown = Object.keys(old.env ?? {}).find(
    (variable) => !(variable in recipe.env) && checkText.includes(variable),
  );
  if (unknown)
    refuse(`the check reads ${unknown}, whose text is never stored. Give it again with --env ${unknown}=…`);
  if (restoresWork) requireGit();

  // Loaded as any recipe is, with an agent that the saved outputs then stand in for.
  const loaded = await loadRecipe({ ...recipe, command: DOING_NOTHING }, undefined, context);
  const own = loaded.description;
  const entries = (settings: object, isOwn: boolean): [string, unknown][] =>
    Object.entries(settings).filter(([key]) => isScoring(key) === isOwn);
  const agentsFiles = Object.entries(before.files).filter(
    ([path]) => !(path in own.files) && !old.check?.includes(path),
  );
  const description = {
    settings: {
      ...Object.fromEntries([...entries(old, false), ...entries(own.settings, true)]),
      ...(given.env && { env: { ...old.env, ...(own.settings.env as object) } }),
    },
    files: { ...Object.fromEntries(agentsFiles), ...own.files },
  };
  const needs = {
    stdout: output_only || !readsWork || checkText.includes("REINS_STDOUT_FILE"),
    stderr: checkText.includes("REINS_STDERR_FILE"),
    work: restoresWork,
  };
  return {
    ...loaded,
    description,
    digest: digestOf(description),
    agent: replayAgent(inspection, name, needs),
  };
}

async function hasLeftFiles(inspection: Inspection, run: string): Promise<boolean> {
  const rows = await inspection.export({ run, format: "jsonl", where: ["left_files=true"] });
  for await (const text of rows) if (text.length > 0) return true;
  return false;
}
