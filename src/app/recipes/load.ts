import { readFileSync } from "node:fs";
import { basename, resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import type { AcpAgentOptions } from "../../agents/acp-agent.js";
import type { Agent } from "../../agents/agent.js";
import { commandAgent } from "../../agents/command-agent.js";
import { checkForAcp, checkForCommand, checkForPrompt, type EquipmentCheck } from "../../agents/equipment.js";
import { loadProfile, type Profile } from "../../agents/profiles/profile.js";
import { pythonAgent, pythonOf, requirePythonClass } from "../../agents/python-agent.js";
import type { Preload } from "../../agents/warm-worker.js";
import { BadInputError } from "../../errors/bad-input.js";
import { type Description, digestOf } from "../../recipe/description.js";
import { flagOf, type OptionTable } from "../../recipe/option.js";
import {
  ACP_OPTIONS,
  AGENT_KINDS,
  folderOf,
  isPromptAlone,
  JOB_OPTIONS,
  RECIPE_OPTIONS,
  type Recipe,
} from "../../recipe/recipe.js";
import { sandboxSettingsOf } from "../../recipe/sandbox-settings.js";
import { refuseSplicedCode, scriptsAmong } from "../../recipe/script-arguments.js";
import type { EditWatch } from "../../rollout/edit-watch.js";
import type { Plan } from "../../rollout/plan.js";
import { requireGit } from "../../sandboxes/saved-work.js";
import { type Environment, inheritedEnvironment } from "../../sandboxes/variables.js";
import { fromCallersFolder } from "../../sessions/command.js";
import { readTaskFolders, type TaskFolders } from "../../tasks/folders.js";
import { type Checkout, checkOut, isGitUrl } from "../../tasks/git-folder.js";
import { requireKeeper } from "../../tree/keeper.js";
import { DOING_NOTHING, withOracle } from "./oracle.js";
import { preloadOf } from "./preload.js";
import { blueprintFor, type RecipeBlueprint, type SandboxContext } from "./sandbox.js";
import { describeRecipe, readScripts } from "./scripts.js";
import { compilerOf, digestEntriesOf, withFolders } from "./task-folders.js";

/** A recipe that has been checked, with its files read. */
export interface LoadedRecipe {
  recipe: Recipe;
  description: Description;
  digest: string;
  /** One or the other. */
  agent?: Agent;
  jobTemplate?: string;
  /** Absent if it runs on the host. */
  blueprint?: RecipeBlueprint;
  folders?: TaskFolders;
  /** Present if the folders are a repository's. */
  checkout?: Checkout;
  preload?: Preload;
  editWatches: readonly EditWatch[];
  /** Present if its tasks are folders. `inherited` is what scripts inherit. */
  compile?(plain: Plan, inherited: Environment): Plan;
}

/** Throws for whatever would fail every rollout alike. `file` is where the recipe came from, if from one. */
export async function loadRecipe(
  asked: Recipe & { judge?: string },
  file?: string,
  context: SandboxContext = {},
): Promise<LoadedRecipe> {
  try {
    const checkout = isGitUrl(asked.task_folders)
      ? await checkOut(asked.task_folders, context.onNotice)
      : undefined;
    const located = checkout ? { ...asked, task_folders: checkout.folder } : asked;
    const given = withOracle(withFolders(hidingExpected(located)));
    const profile =
      given.profile === undefined ? undefined : loadProfile(given.profile, given.folders?.profile);
    refuseContradictions(given, profile);
    const recipe = { ...given, command: given.command ?? profile?.command };
    const { scripts, editWatches } = readScripts(recipe);
    const files = new Map<string, Buffer | string>(scripts);
    const jobTemplate =
      recipe.job_template && readTemplate(resolve(folderOf(recipe, "job_template"), recipe.job_template));
    if (jobTemplate !== undefined) files.set(basename(recipe.job_template ?? ""), jobTemplate);
    const { task_folders } = recipe;
    const folders =
      task_folders === undefined
        ? undefined
        : await readTaskFolders(task_folders, recipe, {
            inherited: inheritedEnvironment([], "script"),
            hasJudge: asked.judge !== undefined,
            hasGpus: recipe.engine === "kubernetes",
            cannotTake: equipmentCheckOf(recipe, profile),
          });
    for (const entry of folders ? digestEntriesOf(folders) : []) files.set(...entry);
    const sandbox = sandboxSettingsOf(recipe, isPrompted(recipe) || folders !== undefined);
    const description = describeRecipe(recipe, files, profile, sandbox);
    if (checkout) description.settings.task_folders = checkout.pinned;
    const agent =
      jobTemplate === undefined ? await loadAgent(recipe, profile, sandbox !== undefined) : undefined;
    const preload = await preloadOf(recipe, sandbox !== undefined);
    const blueprint =
      sandbox &&
      (await blueprintFor(
        recipe,
        sandbox,
        startOf(recipe),
        {
          ...context,
          answers: [...(context.answers ?? []), ...(file === undefined || file === "-" ? [] : [file])],
        },
        profile,
      ));
    return {
      recipe,
      description,
      digest: digestOf(description),
      agent,
      jobTemplate,
      blueprint,
      folders,
      checkout,
      editWatches,
      compile: folders && blueprint && compilerOf(folders, recipe, blueprint),
      preload,
    };
  } catch (error) {
    if (file === undefined || !(error instanceof BadInputError)) throw error;
    throw new BadInputError(`${file}: ${error.message}`, { cause: error });
  }
}

const hidingExpected = (recipe: Recipe): Recipe =>
  recipe.expect === undefined ? recipe : { ...recipe, hide: [...(recipe.hide ?? []), recipe.expect] };

const isPrompted = ({ acp, profile }: Recipe): boolean => acp || profile !== undefined;

function equipmentCheckOf({ acp, oracle, command }: Recipe, profile: Profile | undefined): EquipmentCheck {
  if (oracle || isDeepStrictEqual(command, DOING_NOTHING)) return () => undefined;
  return acp ? checkForAcp(profile) : profile ? checkForPrompt : checkForCommand;
}

/** The words that start the agent. One that starts in its work folder is given its files by their whole paths. */
function startOf(recipe: Recipe): readonly string[] {
  const { command = [], agent_class, task_folders } = recipe;
  if (agent_class !== undefined) return [pythonOf(recipe)];
  if (isPromptAlone(recipe)) return DOING_NOTHING;
  return isPrompted(recipe) || task_folders !== undefined
    ? fromCallersFolder(command, recipe.folders?.command)
    : command;
}

export function refuseSplicedScripts(recipe: Recipe): void {
  for (const script of scriptsAmong(recipe)) refuseSplicedCode(script);
}

function refuseContradictions(recipe: Recipe, profile: Profile | undefined): void {
  const has = (key: string): boolean => (recipe[key as keyof Recipe] ?? false) !== false;
  const refuse = (message: string): never => {
    throw new BadInputError(message);
  };
  const isCommandProfile = profile?.prompt_flag !== undefined;
  if (isCommandProfile) {
    const agent = `The agent of --profile ${recipe.profile}`;
    if (recipe.acp) refuse(`${agent} is a command, so leave out --acp.`);
    if (recipe.permissions === "deny") refuse(`${agent} never asks, so --permissions deny cannot hold.`);
    if (recipe.sandbox === false && !has("permissions"))
      refuse(
        `${agent} never asks before it runs a command. With --no-sandbox, it needs --permissions allow.`,
      );
  }
  if (recipe.acp || isCommandProfile) {
    const flag = recipe.acp ? "--acp" : "--profile";
    if (!has("prompt")) refuse(`${flag} needs a --prompt, such as --prompt '{{question}}'.`);
    if (has("agent_class")) refuse(`${flag} takes a command, not --agent-class.`);
  } else if (isPromptAlone(recipe) && !has("permissions")) {
    if (has("task_folders"))
      refuse("A task folder needs an agent that can act, and a --prompt alone cannot.");
  } else if (Object.keys(ACP_OPTIONS).some(has)) {
    refuse("With a command, --prompt, --profile and --permissions are for --acp.");
  } else if (AGENT_KINDS.filter(has).length !== 1) {
    refuse(
      "Name one agent: a command after --, a --prompt, --agent-class or --job-template. For example: reins run TASKS -- python agent.py",
    );
  }
  const isLocalOnly = (key: string): boolean =>
    key !== "job_template" && !(key in JOB_OPTIONS) && !(RECIPE_OPTIONS as OptionTable)[key]?.isForJobs;
  const clash = has("job_template") && Object.keys(RECIPE_OPTIONS).filter(isLocalOnly).find(has);
  if (clash)
    refuse(`--job-template cannot be used with ${flagOf(clash)}: a Job's template says that for itself.`);
  if (has("system") && !isPromptAlone(recipe)) refuse("--system is for a --prompt with no command.");
  if (has("match") && !has("expect"))
    refuse("--match needs --expect FIELD, the field with the right answer.");
  if (has("expect") && (has("check") || has("task_folders")))
    refuse(
      `--expect takes the place of ${has("check") ? "--check" : "a task's own tests"}, so give only one.`,
    );
  if (has("python") && !has("agent_class")) refuse("--python is for --agent-class.");
  if (!has("job_template") && Object.keys(JOB_OPTIONS).some(has))
    refuse("The options for Kubernetes need --job-template.");
  if (has("namespace") && !has("job_template") && recipe.engine !== "kubernetes")
    refuse("The options for Kubernetes need --job-template or --engine kubernetes.");
  refuseSplicedScripts(recipe);
}

async function loadAgent(recipe: Recipe, profile: Profile | undefined, isSandboxed: boolean): Promise<Agent> {
  const { command = [], agent_class, acp, prompt = "", permissions = "deny" } = recipe;
  await requireKeeper();
  if (recipe.save_work) requireGit();
  if (isPromptAlone(recipe))
    return (await import("../../agents/prompt-agent.js")).promptAgent(prompt, recipe.system);
  if (agent_class !== undefined) {
    const [python, folder] = [pythonOf(recipe), recipe.folders?.agent_class];
    await requirePythonClass(python, agent_class, folder);
    return pythonAgent(python, agent_class, folder);
  }
  if (!command[0])
    throw new BadInputError(
      acp ? "Name the ACP agent's command after --, or choose a --profile." : "The command is empty.",
    );
  const folder = recipe.folders?.command;
  // A sandbox is Linux, also where Reins runs on Windows.
  if (isSandboxed && isDeepStrictEqual(command, DOING_NOTHING)) return commandAgent(["true"], folder);
  if (!acp && !profile) return commandAgent(startOf(recipe), folder);
  // These two are loaded only when they are used, because the protocol's schemas would slow the start of every run.
  if (!acp && profile)
    return (await import("../../agents/prompted-command.js")).promptedCommand(
      startOf(recipe),
      prompt,
      profile,
    );
  // An agent's own sandbox cannot start inside Reins's. Without its own, it no longer asks before each write.
  const mode = (isSandboxed && permissions === "allow" && profile?.sandboxed_mode) || profile?.mode;
  const options: AcpAgentOptions = {
    command,
    folder,
    prompt,
    permissions,
    profile: profile && { ...profile, mode },
  };
  return (await import("../../agents/acp-agent.js")).acpAgent(options);
}

function readTemplate(path: string): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(path));
  } catch (error) {
    throw new BadInputError(`Cannot read the job_template ${path}: ${(error as Error).message}.`);
  }
}
