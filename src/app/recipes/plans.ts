// From a recipe and a claim to what a runner needs, for a run's rollouts and a trainer's alike.

import type { JobPlan } from "../../agent-lightning/jobs/cluster.js";
import type { Agent } from "../../agents/agent.js";
import {
  aglVariables,
  type GatewayAccess,
  judgeVariables,
  modelVariables,
} from "../../agents/gateway-variables.js";
import type { Claim } from "../../controller/ports.js";
import type { RawJson } from "../../json/raw-json.js";
import { lackOf } from "../../matching/matches.js";
import { limitsOf, TIMEOUT_SECONDS_DEFAULT } from "../../recipe/limits.js";
import { fieldOf, fillPlaceholders, mappedField } from "../../recipe/placeholders.js";
import { type Recipe, SCRIPT_NAMES, SCRIPT_TIMEOUT_MS_DEFAULT } from "../../recipe/recipe.js";
import { withoutFields } from "../../recipe/task-fields.js";
import type { Match, Plan, Script, Step, View } from "../../rollout/plan.js";
import { mappedEnvironment } from "../../sandboxes/variables.js";
import { GRACE_MS_DEFAULT } from "../../tree/limits.js";
import { solutionOf } from "./oracle.js";

/** A shorter stage is over before anyone could look, and is not worth a write. */
const STAGE_ANNOUNCED_AFTER_MS = 300;

export function localPlan(
  recipe: Recipe,
  agent: Agent,
  claim: Claim,
  access: GatewayAccess | undefined,
): Plan {
  const limits = { ...limitsOf(recipe), timeoutMs: timeoutOf(recipe, claim) };
  const [setup, check, teardown] = SCRIPT_NAMES.map((name): Script | undefined => {
    const text = recipe[name];
    if (text === undefined) return undefined;
    const timeoutMs = recipe[`${name}_timeout`] ?? SCRIPT_TIMEOUT_MS_DEFAULT;
    const memoryBytesMax = name === "check" ? recipe.check_memory : undefined;
    return {
      text,
      limits: { timeoutMs, graceMs: limits.graceMs, memoryBytesMax },
      folder: recipe.folders?.[name],
    };
  });
  const { agentView, scriptView } = viewsOf(recipe, claim, access);
  const { keep, save_work, seal_git, reward_key } = recipe;
  const solution = solutionOf(recipe);
  const step: Step = {
    agent: { run: agent, view: agentView, limits, keepsLeftovers: recipe.keep_leftovers },
    solution: solution && {
      run: solution,
      view: scriptView,
      limits,
      keepsLeftovers: recipe.keep_leftovers,
      isTrusted: true,
    },
    check: check && { ...check, faults: recipe.check_faults },
    match: matchOf(recipe, scriptView.task, agentView.task),
  };
  return {
    steps: [step],
    ...{ setup, teardown, scriptView, keep, save_work, seal_git, reward_key },
    isSolution: recipe.oracle,
    calls: claim.calls,
    conversation: claim.steps && { id: claim.rollout.rollout_id, read: claim.steps },
    onStage: (setup ?? check ?? teardown) ? stageAnnouncer(claim) : undefined,
  };
}

function matchOf(recipe: Recipe, whole: RawJson, visible: RawJson): Match | undefined {
  const { expect, match = "exact", prompt, check_timeout = SCRIPT_TIMEOUT_MS_DEFAULT } = recipe;
  if (expect === undefined) return undefined;
  const expected = fieldOf(whole, expect);
  // A trainer's rollouts come with no run that has checked them.
  if (!expected || lackOf(match, expected)) throw new Error(`the task has no answer in "${expect}"`);
  const task = (): string => (prompt === undefined ? visible.text : fillPlaceholders(prompt, visible));
  return { name: match, expected, task, timeoutMs: check_timeout };
}

export function jobPlan(
  recipe: Recipe,
  template: string,
  claim: Claim,
  access: GatewayAccess | undefined,
): JobPlan {
  const { task, env } = viewsOf(recipe, claim, access).agentView;
  const config = { ...claim.rollout.config, timeout_seconds: Math.ceil(timeoutOf(recipe, claim) / 1000) };
  return {
    template,
    rollout: { ...claim.rollout, input: task, config },
    env: { ...env, REINS_ROLLOUT_ID: claim.rollout.rollout_id },
    graceSeconds: Math.max(1, Math.ceil((recipe.grace ?? GRACE_MS_DEFAULT) / 1000)),
  };
}

/** A trainer gives each rollout its own timeout, on which a recipe's is a ceiling. */
function timeoutOf({ timeout }: Recipe, { assignment, rollout }: Claim): number {
  if (assignment) return timeout ?? TIMEOUT_SECONDS_DEFAULT * 1000;
  const timeouts = [rollout.config.timeout_seconds * 1000, timeout ?? 0].filter((ms) => ms > 0);
  return timeouts.length > 0 ? Math.min(Number.MAX_SAFE_INTEGER, ...timeouts) : 0;
}

function viewsOf(
  recipe: Recipe,
  { rollout, assignment }: Claim,
  access: GatewayAccess | undefined,
): Record<"agentView" | "scriptView", View> {
  const whole = rollout.input;
  const task = withoutFields(whole, recipe.hide);
  const sources = { ...recipe.env, ...rollout.config.local?.env_map };
  // A variable that reads a hidden field is for the scripts alone.
  const visible = Object.entries(sources).filter(([, source]) => fieldOf(task, mappedField(source) ?? "."));
  const { model, model_context, judge } = assignment ?? {};
  // A trainer's class may use the usual variables for a model of its own, such as a judge.
  const hasProxy = assignment ? model : !recipe.agent_class;
  const shared = { ...(access && aglVariables(rollout, access)), ...(judge && { REINS_JUDGE: judge }) };
  const ofAgent = {
    ...(access && hasProxy && modelVariables(rollout, access)),
    ...(model && { REINS_MODEL: model }),
    ...(model_context && { REINS_MODEL_CONTEXT: String(model_context) }),
  };
  // Never the agent's proxy: a check that asks a model must not add to the agent's record.
  const ofScripts = access && judge ? judgeVariables(rollout, access) : {};
  return {
    scriptView: { task: whole, env: { ...shared, ...ofScripts, ...mappedEnvironment(sources, whole) } },
    agentView: {
      task,
      env: { ...shared, ...ofAgent, ...mappedEnvironment(Object.fromEntries(visible), task) },
    },
  };
}

/** Puts on record why a rollout's sandbox has not started. One note at a time is sent, so that the last one stands. */
export function waitAnnouncer(
  { annotate }: Claim,
  tell: (reason: string) => void,
): (reason?: string) => void {
  let sent: Promise<unknown> = Promise.resolve();
  let latest: string | undefined;
  return (reason) => {
    if (reason === latest) return;
    latest = reason;
    if (reason) tell(reason);
    const note = reason ? `Waiting: ${reason}` : null;
    sent = sent.then(() => (reason === latest ? annotate?.({ note }) : undefined)).catch(() => {});
  };
}

function stageAnnouncer({ annotate }: Claim): Plan["onStage"] {
  let timer: NodeJS.Timeout | undefined;
  return (stage) => {
    clearTimeout(timer);
    // It is only for people, so a failure to say it is let pass.
    if (stage)
      timer = setTimeout(() => annotate?.({ stage }).catch(() => {}), STAGE_ANNOUNCED_AFTER_MS).unref();
  };
}
