import type { Command } from "commander";
import { SETTINGS } from "../../agent-lightning/settings/controller.js";
import { addSettings, readSettings } from "../../agent-lightning/settings/hydra.js";
import { pythonOf } from "../../agents/python-agent.js";
import { type ControllerSettings, startController } from "../../app/controller.js";
import { LOG_OPTIONS, OPTIONS } from "../../app/options.js";
import { refuseSplicedScripts } from "../../app/recipes/load.js";
import { preloadOf } from "../../app/recipes/preload.js";
import { blueprintFor } from "../../app/recipes/sandbox.js";
import { affordableSlots } from "../../app/slots.js";
import { BadInputError } from "../../errors/bad-input.js";
import { LIMIT_OPTIONS, PARENT_OPTION } from "../../recipe/limits.js";
import { parseNamedCommand } from "../../recipe/named-commands.js";
import { parseDuration } from "../../recipe/quantities.js";
import {
  ACP_OPTIONS,
  FIELD_OPTIONS,
  PYTHON_OPTIONS,
  SCRIPT_OPTIONS,
  WORK_OPTIONS,
} from "../../recipe/recipe.js";
import { SANDBOX_OPTIONS, sandboxSettingsOf } from "../../recipe/sandbox-settings.js";
import { LEASE_MS_DEFAULT, leaseSchema } from "../../schemas/claim.js";
import { requireKeeper } from "../../tree/keeper.js";
import { watchInterruption } from "../interruption.js";
import { createLog } from "../log.js";
import { addOptions, optionsGiven, pick } from "../option-flags.js";
import { stateOption } from "../shared-flags.js";
import { loggingObserver } from "./logging.js";
import { loadRecipes, parseNamedRecipe, type RecipeFlags } from "./recipes.js";

interface ControllerFlags extends RecipeFlags {
  state: string;
  lease?: number;
  sharedKey?: boolean;
  dieWithParent?: boolean;
}

/** These hold for every rollout on this machine, and override a recipe's file. */
const LOCAL_OPTIONS = {
  ...PYTHON_OPTIONS,
  ...LIMIT_OPTIONS,
  ...FIELD_OPTIONS,
  ...SCRIPT_OPTIONS,
  ...WORK_OPTIONS,
  ...SANDBOX_OPTIONS,
  ...ACP_OPTIONS,
  ...pick(OPTIONS, "task_folders", "profile"),
};

export function defineController(command: Command): Command {
  command.option(
    "--recipe <NAME=FILE>",
    "serve the runs and rollouts that name this recipe",
    parseNamedRecipe,
  );
  addSettings(command, SETTINGS)
    .option("--shared-key", "give agents the master key, not one that is good for their own rollout only")
    .option(
      "--lease <duration>",
      "how long the gateway waits for a silent controller (default: 60s)",
      parseDuration,
    )
    .addOption(stateOption())
    .action((_settings: string[], flags: ControllerFlags) => control(command, flags));
  addOptions(command, PARENT_OPTION, LOG_OPTIONS)
    .optionsGroup("Agents without a recipe file (--prompt is {{prompt}} by default):")
    .option("--agent <NAME=COMMAND>", "run this for rollouts whose agent_class is NAME", parseNamedCommand)
    .option("--acp-agent <NAME=COMMAND>", "as --agent, for one turn of a fresh session", parseNamedCommand);
  addOptions(command, { ...ACP_OPTIONS, profile: OPTIONS.profile }).optionsGroup(
    "For every agent on this machine (--timeout is a ceiling on a trainer's own):",
  );
  return addOptions(command, LOCAL_OPTIONS);
}

/** Runs a gateway's rollouts until a signal comes. */
async function control(command: Command, flags: ControllerFlags): Promise<void> {
  const log = createLog();
  const observer = loggingObserver(log);
  const settings = await settingsFrom(command, flags, observer.onTrouble);
  const interruption = watchInterruption(flags);
  try {
    const controller = await startController(settings, observer, interruption.interrupted);
    const { url, slots, pollMs, recipes, jobs } = settings;
    const manner = controller.isPushed ? "which pushes it" : `polling every ${pollMs / 1000} s`;
    const digests = Object.fromEntries(Array.from(recipes, ([name, { digest }]) => [name, digest]));
    log.info(
      { runner: jobs ? "k8s" : "local", slots, state: controller.stateFolder, recipes: digests },
      `Taking work from ${url}, ${manner}`,
    );
    try {
      const halt = controller.halted.then((error) => Promise.reject(error));
      log.info(`Stopping on ${await Promise.race([interruption.first, halt])}`);
    } finally {
      await controller.stop(interruption.force);
    }
  } catch (error) {
    if (error !== interruption.interrupted.reason) throw error;
  }
  process.exitCode = interruption.exitStatus();
}

async function settingsFrom(
  command: Command,
  flags: ControllerFlags,
  onNotice: (message: string) => void,
): Promise<ControllerSettings> {
  const settings = readSettings(command, SETTINGS);
  const { lease: leaseMs = LEASE_MS_DEFAULT } = flags;
  if (!leaseSchema.shape.lease_ms.safeParse(leaseMs).success)
    throw new BadInputError("--lease must be from 100ms to 24h.");
  // That flag is also the Job runner's.
  const { namespace, ...given } = optionsGiven(flags, LOCAL_OPTIONS);
  const fallback = given.engine === "kubernetes" ? { ...given, namespace } : given;
  refuseSplicedScripts(fallback);
  const context = { records: [flags.state], onNotice };
  const recipes = await loadRecipes(flags, fallback, context);
  const sandbox = sandboxSettingsOf(fallback);
  const kinds = new Set(Array.from(recipes.values(), ({ agent }) => (agent ? "local" : "k8s")));
  const isLocal = (settings.runner_type ?? [...kinds][0]) === "local";
  if (isLocal && kinds.has("k8s"))
    throw new BadInputError(
      "A recipe with a job_template needs a controller of its own, with runner_type=k8s.",
    );
  if (!isLocal && (kinds.has("local") || Object.keys(fallback).some((key) => key !== "python")))
    throw new BadInputError(
      "Named agents, limits and scripts are for this machine, so they need runner_type=local.",
    );
  if (isLocal) await requireKeeper();
  const jobs = {
    namespace: settings["k8s_runner.namespace"],
    ttlSeconds: settings["k8s_runner.ttl_after_finished"],
    jobsPerMinute: settings["k8s_runner.max_jobs_per_minute"],
  };
  return {
    url: settings["agl_server.url"],
    agentUrl: (!isLocal && settings["agl_server.agent_url"]) || settings["agl_server.url"],
    key: settings["agl_server.key"],
    sharesKey: flags.sharedKey === true,
    state: flags.state,
    leaseMs,
    slots: isLocal
      ? affordableSlots(settings["local_runner.maximum_size"], onNotice)
      : settings["k8s_runner.maximum_size"],
    pollMs: 1000 * settings[isLocal ? "local_runner.poll_interval" : "k8s_runner.poll_interval"],
    recipes,
    fallback,
    // With recipes of its own, the modules may be for another interpreter than that of agent classes.
    fallbackPreload: await preloadOf(fallback, sandbox !== undefined).catch((error) => {
      if (![...recipes.values()].some(({ preload }) => preload)) throw error;
      return undefined;
    }),
    fallbackBlueprint:
      sandbox &&
      (await blueprintFor({ ...fallback, task_folders: undefined }, sandbox, [pythonOf(fallback)], context)),
    jobs: isLocal ? undefined : jobs,
    ...optionsGiven(flags, LOG_OPTIONS),
  };
}
