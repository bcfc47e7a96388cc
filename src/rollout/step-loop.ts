import { SCRIPT_TIMEOUT_MS_DEFAULT } from "../recipe/recipe.js";
import type { IsolatedWorkspace } from "../sandboxes/isolated-workspace.js";
import type { Workspace } from "../sandboxes/sandbox.js";
import type { Scope } from "../scope/scope.js";
import type { Stoppable } from "../scope/stoppable.js";
import { InfrastructureError } from "../scoring/infrastructure-error.js";
import { namedRewardsOf, rewardsOf } from "../scoring/steps.js";
import { infrastructureFaultOf } from "../scoring/verdict.js";
import { SpawnError } from "../tree/errors.js";
import { type Cause, type Outcome, outcomeToJson } from "../tree/outcome.js";
import type { KeptFiles } from "./artifacts.js";
import { type Capture, capture } from "./controls/capture.js";
import type { HostRecord } from "./host-watch.js";
import { runMatch } from "./matching.js";
import { type Check, type Layout, type Match, type Plan, type Step, watchesChanges } from "./plan.js";
import type { Recorder } from "./recorder.js";
import { SEAL_GIT } from "./seal-git.js";
import { type AgentRun, endingOf, type StageSource, type Stages } from "./stages.js";
import { TaskSandbox } from "./task-sandbox.js";
import type { WorkSaver } from "./work-saver.js";

/** The parts of one rollout that its steps work with. */
export interface StepContext {
  plan: Plan;
  workspace: Workspace;
  stages: Stages;
  recorder: Recorder;
  kept: KeptFiles;
  /** Present with --save-work. */
  saver: WorkSaver | undefined;
  /** Gets one for each step whose agent ran in a sandbox. */
  captures: Capture[];
  /** Where the captures are kept. Default: in the workspace. */
  freshPath?(extension: string): string;
  host: HostRecord | undefined;
  scope: Scope<Stoppable>;
  /** A controller, since making its signal takes time that a plain rollout need not spend. */
  interrupted: Pick<AbortController, "signal">;
  decide(cause: Cause): void;
}

/** Runs a plan's steps in an open sandbox, for as long as each earns enough for the next. */
export async function runSteps(context: StepContext): Promise<void> {
  const { plan, recorder, host } = context;
  const sandbox = plan.sandbox?.layout && (await startSandbox(plan.sandbox.layout, context));
  for (const [index, step] of plan.steps.entries()) {
    recorder.beginStep(index);
    await runStep(step, index === 0, sandbox, context);
    if (infrastructureFaultOf(recorder.evidence)) return;
    // On a full disk, neither a failure nor a missing reward says anything of the agent.
    if (host?.wasFull()) return recorder.blame("disk_full", `the disk of ${host.folder} is full`);
    if (step.check && !rewardsOf(recorder.step)) return;
    for (const [name, least] of Object.entries(step.rewardsMin ?? {}))
      if ((namedRewardsOf(recorder.step)[name] ?? -Infinity) < least) return;
  }
}

/** A stage's output and calls wait for Reins, and for its connection to the sandbox. */
const stalledMs = ({ host, workspace }: StepContext): number =>
  (host?.stalledMs() ?? 0) + (workspace.droppedMs ?? 0);

function startSandbox(
  layout: Layout,
  { stages, scope, interrupted, ...context }: StepContext,
): Promise<TaskSandbox> {
  const workspace = context.workspace as IsolatedWorkspace;
  const [inherited, { signal }] = [stages.scriptEnv, interrupted];
  return TaskSandbox.start(workspace.sandbox, layout, {
    workspace,
    inherited,
    scope,
    signal,
    log: () => stages.log("setup"),
  });
}

/** A later step that cannot begin is the agent's failure, since its work in an earlier step could be the cause. */
async function runStep(
  step: Step,
  isFirst: boolean,
  sandbox: TaskSandbox | undefined,
  context: StepContext,
): Promise<void> {
  const { plan, workspace, stages, recorder, scope, decide } = context;
  const problem = await sandbox?.actions.perform(step.prepare);
  if (problem && isFirst) throw new InfrastructureError("setup_failed", problem);
  if (problem) return recorder.recordBrokenStep(problem);
  if (plan.seal_git && isFirst) await sealGit(sandbox?.forAgent({ ...step.agent, user: "0" }), context);
  if (isFirst) await context.saver?.beforeAgents();

  const stalledBeforeMs = isFirst ? (workspace.droppedMs ?? 0) : stalledMs(context);
  const source = sandbox?.forAgent(step.agent) ?? workspace.sandbox;
  const run = await stages.runAgent(step, plan, source, scope, decide).catch((error: unknown) => {
    if (isFirst || !(error instanceof SpawnError)) throw error;
    recorder.recordBrokenStep(error.message);
  });
  if (!run) return;
  const { ending, readReward, extendedMs, lingering } = run;
  if (!isFirst && ending.infrastructureFault?.reason === "session_not_opened") {
    recorder.recordAgent({ ...ending, infrastructureFault: null });
    return recorder.recordBrokenStep(ending.infrastructureFault.message);
  }
  recorder.recordAgent(ending, lingering);
  recorder.step.extended_ms = extendedMs;
  recorder.blameStall(ending.outcome, stalledMs(context) - stalledBeforeMs);
  // The end of a sandbox confirms the cleanup later, but the check must not run beside what could not be stopped.
  if (!ending.outcome.clean) recorder.recordUnstoppedAgent();
  if (infrastructureFaultOf(recorder.evidence)) return;

  const { loss } = workspace.sandbox;
  if (loss?.limit) return recorder.recordEndedSandbox(loss, step.check);

  await keepWork(run, step, context);
  if (step.match) return matchOutput(step.match, context);
  if (!step.check) return recorder.recordAgentsReward(readReward);
  const { check } = step;
  let checked: TaskSandbox | undefined;
  try {
    const prepared = sandbox && (await prepareCheck(step, check, sandbox, context));
    checked = prepared?.sandbox;
    await runCheck(check, prepared?.source ?? workspace.sandbox, ending.outcome, context);
  } catch (error) {
    const ended = [checked, workspace.sandbox].find((it) => it?.loss?.limit)?.loss;
    if (ended) recorder.recordEndedSandbox(ended, check);
    else recorder.recordCheckFailure(error, check);
  }
  // What an agent did to a service is in no file that could be saved.
  if (sandbox?.hasServices) recorder.evidence.details.left_processes = true;
  if (checked) await keepCheckFiles(check, checked, context);
  for (const { problem, isOwn } of [sandbox, checked].flatMap((it) => it?.services.failures ?? [])) {
    if (isOwn) recorder.blame("setup_failed", problem);
    else recorder.warn(problem);
  }
}

async function matchOutput(match: Match, { plan, stages, recorder, scope }: StepContext): Promise<void> {
  try {
    recorder.step.check = await runMatch(match, plan.scriptView, stages, scope);
  } catch (error) {
    recorder.recordCheckFailure(error, {});
  }
}

/** Collects what the agent left, and gives it to the check's own sandbox if it has one. */
async function prepareCheck(
  { collect = [], artifacts }: Step,
  check: Check,
  agents: TaskSandbox,
  { recorder, kept }: StepContext,
): Promise<{ sandbox: TaskSandbox; source: StageSource }> {
  for (const action of collect) {
    const problem = await agents.actions.perform([action]);
    if (problem) recorder.warn(problem);
  }
  const { entrypointProblem } = agents.actions;
  if (entrypointProblem) recorder.warn(`${entrypointProblem} while the agent worked`);
  const taken = await kept.take(agents, artifacts);
  const sandbox = await agents.sandboxOfCheck(check);
  if (sandbox !== agents) await kept.give(sandbox, taken, check);
  const distrusted = taken.map(({ source }) => source);
  return { sandbox, source: sandbox.forCheck(check, distrusted) };
}

async function runCheck(
  check: Check,
  source: StageSource,
  agent: Outcome,
  context: StepContext,
): Promise<void> {
  const { plan, stages, recorder, scope } = context;
  const stalledBeforeMs = stalledMs(context);
  const { outcome, readReward } = await stages.runScript("check", check, plan, scope, agent, source);
  if (outcome.cause === "cancelled" || outcome.cause === "shutdown") throw new Error(outcome.cause);
  if (outcome.cause === "lost" && !check.seesOtherStages)
    return recorder.blame("check_lost", `check failed: ${endingOf(outcome)}`);
  recorder.step.check = {
    outcome: outcomeToJson(outcome),
    reward_file: await readReward(),
    faults: check.faults ?? "agent",
    ignores_exit: check.ignoresExit,
  };
  recorder.blameStall(outcome, stalledMs(context) - stalledBeforeMs);
}

async function keepCheckFiles(check: Check, sandbox: TaskSandbox, context: StepContext): Promise<void> {
  for (const { path, keptAs } of check.folders ?? [])
    if (keptAs) await context.kept.keep(sandbox.get(path, check), keptAs);
}

async function sealGit(source: StageSource | undefined, { stages, plan, scope }: StepContext): Promise<void> {
  const script = { text: SEAL_GIT, limits: { timeoutMs: SCRIPT_TIMEOUT_MS_DEFAULT } };
  const { outcome } = await stages.runScript("setup", script, plan, scope, undefined, source);
  if (outcome.exitCode !== 0)
    throw new InfrastructureError("setup_failed", `--seal-git failed: ${endingOf(outcome)}`);
}

async function keepWork(run: AgentRun, step: Step, context: StepContext): Promise<void> {
  const { plan, workspace, recorder, captures, saver } = context;
  if (!watchesChanges(plan)) return;
  const freshPath = (): string => context.freshPath?.("changes") ?? workspace.freshPath("changes");
  const found = plan.sandbox && step.check && (await capture(run, freshPath, !plan.knownResults));
  if (found) captures.push(found);
  if (found ? found.hasChanges : await run.changes.hasAny().catch(() => true))
    recorder.evidence.details.left_files = true;
  await saver?.afterAgent(run.changes);
}
