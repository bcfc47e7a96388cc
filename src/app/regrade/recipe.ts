import { BadInputError } from "../../errors/bad-input.js";
import { digestOf } from "../../recipe/description.js";
import { mappedField } from "../../recipe/placeholders.js";
import { type Recipe, SCRIPT_OPTIONS } from "../../recipe/recipe.js";
import { SANDBOX_OPTIONS, sandboxSettingsOf } from "../../recipe/sandbox-settings.js";
import { requireGit } from "../../sandboxes/saved-work.js";
import type { RunReport } from "../../schemas/evaluation.js";
import type { Inspection } from "../../schemas/inspection.js";
import { requireKeeper } from "../../tree/keeper.js";
import { type LoadedRecipe, refuseSplicedScripts } from "../recipes/load.js";
import { blueprintFor, type SandboxContext } from "../recipes/sandbox.js";
import { describeRecipe, readScripts, scriptsOf } from "../recipes/scripts.js";
import { replayAgent } from "./replay.js";

/** The settings that the new run has for itself. The rest describe the agent, whose outputs they still are. */
const isScoring = (key: string): boolean => key in SCRIPT_OPTIONS || key in SANDBOX_OPTIONS;

/** The old run's setup and variables around a new check. Throws if that check needs what was not saved. */
export async function regradingRecipe(
  earlier: RunReport,
  given: Recipe,
  inspection: Inspection,
  isRemote: boolean,
  context: SandboxContext,
): Promise<LoadedRecipe> {
  const { name, recipe: before } = earlier;
  const old = before.settings as Omit<Recipe, "timeout" | "grace" | "check_timeout">;
  const refuse = (why: string): never => {
    throw new BadInputError(`Cannot regrade "${name}": ${why}. Nothing was scored.`);
  };
  if (given.check === undefined) refuse("name the new check with --check SCRIPT");
  if (Object.keys(before.files).some((path) => path.endsWith("/")))
    refuse("its Harbor tasks were graded in their sandboxes, which are gone");
  // Only the operator names commands, and a gateway's description of a recipe is no operator's word.
  const { setup, teardown } = isRemote ? ({} as Recipe) : old;
  const fields = Object.entries(old.env ?? {}).filter(([, source]) => mappedField(source));
  const { check_faults, reward_key, check_memory } = old;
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
    ...given,
    env: { ...Object.fromEntries(fields), ...given.env },
  };
  refuseSplicedScripts(recipe);

  const checkText = [
    recipe.check,
    ...scriptsOf({
      check: recipe.check,
      folders: recipe.folders,
      image: recipe.image,
      mount: recipe.mount,
    }).values(),
  ].join("\n");
  const needsWork = checkText.includes("REINS_WORKDIR");
  if (old.keep_leftovers)
    refuse("its check ran beside what the agent had left running, which cannot be saved");
  if (needsWork && !old.save_work)
    refuse(
      "the check reads REINS_WORKDIR, and the agent's work was not saved. Run it again with --save-work",
    );
  if (old.setup !== undefined && recipe.setup === undefined && old.save_work)
    refuse(
      `its work was saved as changes to what its setup made. Give that again: --setup ${JSON.stringify(old.setup)}`,
    );
  const unknown = Object.keys(old.env ?? {}).find(
    (variable) => !(variable in recipe.env) && checkText.includes(variable),
  );
  if (unknown)
    refuse(`the check reads ${unknown}, whose text is never stored. Give it again with --env ${unknown}=…`);
  await requireKeeper();
  if (old.save_work) await requireGit();

  const { scripts, editWatches } = readScripts(recipe);
  const sandbox = sandboxSettingsOf(recipe);
  const own = describeRecipe(recipe, scripts, undefined, sandbox);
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
    stdout: !needsWork || checkText.includes("REINS_STDOUT_FILE"),
    stderr: checkText.includes("REINS_STDERR_FILE"),
    diff: old.save_work === true,
  };
  const blueprint = sandbox && (await blueprintFor(recipe, sandbox, [], context));
  return {
    recipe,
    description,
    digest: digestOf(description),
    agent: replayAgent(inspection, name, needs),
    blueprint,
    editWatches,
  };
}
