import type { PastLaunch, Ticket, Work } from "../controller/ports.js";
import { HostWorkspace } from "../sandboxes/host/workspace.js";
import { IsolatedWorkspace } from "../sandboxes/isolated-workspace.js";
import type { Workspace } from "../sandboxes/sandbox.js";
import { deferred } from "../scope/deferred.js";
import { messageOf } from "../scope/message.js";
import { Scope } from "../scope/scope.js";
import type { StopOptions, Stoppable } from "../scope/stoppable.js";
import { NO_CALLS } from "../scoring/calls.js";
import type { Evidence } from "../scoring/evidence.js";
import { verdict } from "../scoring/verdict.js";
import type { Cause, Outcome } from "../tree/outcome.js";
import { KeptFiles } from "./artifacts.js";
import { closeLogs } from "./close-logs.js";
import type { Capture } from "./controls/capture.js";
import type { Attempt } from "./controls/experiment.js";
import { runControls } from "./controls/index.js";
import type { EditWatch } from "./edit-watch.js";
import type { HostRecord } from "./host-watch.js";
import { forControls, type LocalRunnerOptions } from "./options.js";
import type { Plan } from "./plan.js";
import { Recorder } from "./recorder.js";
import { endingOf, Stages } from "./stages.js";
import { runSteps } from "./step-loop.js";
import { needsNoFolder, unusedWorkspace } from "./unused-workspace.js";
import { WorkSaver } from "./work-saver.js";

const isSuccess = ({ cause, exitCode }: Outcome): boolean => cause === "exit" && exitCode === 0;

/** After a crash, what is on disk tells where it ran, whatever its recipe says now. */
function workspaceFor(token: string, plan: Plan | undefined, isRecovery: boolean): Workspace {
  if (!isRecovery && plan && needsNoFolder(plan)) return unusedWorkspace(token);
  const isIsolated = isRecovery ? IsolatedWorkspace.exists(token) : plan?.sandbox;
  return isIsolated ? new IsolatedWorkspace(token, plan?.sandbox) : new HostWorkspace(token);
}

/** One rollout on this machine: it opens the sandbox, runs the setup, the steps and the teardown, and cleans up. */
export class LocalWork implements Work {
  readonly finished: Promise<Evidence>;
  readonly #id: string;
  readonly #options: LocalRunnerOptions;
  readonly #workspace: Workspace;
  readonly #stages: Stages;
  readonly #trees = new Scope<Stoppable>();
  /** Apart from the rest, because teardown runs after they were stopped. Only force cuts it short. */
  readonly #teardown = new Scope<Stoppable>();
  readonly #decided = deferred<Cause>();
  readonly #recorder: Recorder;
  #host: HostRecord | undefined;
  #phase: "new" | "attempting" | "concluding" | "over" = "new";
  /** The kernel ends all that is in a sandbox along with it, whatever became of the keepers there. */
  #isSandboxGone = false;
  readonly #interrupted = new AbortController();
  /** Aborted once its images are not needed: when it is stopped before it has a sandbox, and at its end. */
  readonly #images = new AbortController();
  #isOpen = false;
  readonly #plan: Plan | undefined;
  readonly #planningError: unknown;
  readonly #kept: KeptFiles;
  readonly #token: string;
  readonly #captures: Capture[] = [];
  readonly #controls: LocalWork[] = [];

  /** With `past`, nothing is launched: it reports that launch lost and cleans up after it. */
  constructor(
    ticket: Ticket,
    options: LocalRunnerOptions,
    plan: (() => Plan) | undefined,
    past?: PastLaunch,
  ) {
    this.#id = ticket.id;
    this.#token = ticket.token;
    this.#options = options;
    try {
      this.#plan = plan?.();
    } catch (error) {
      this.#planningError = error;
    }
    this.#workspace = workspaceFor(ticket.token, this.#plan, past !== undefined);
    this.#stages = new Stages(ticket.id, this.#workspace, options);
    this.#recorder = new Recorder(this.#workspace, this.#plan);
    this.#kept = new KeptFiles(
      () => options.logs.prepare(ticket.id, "files"),
      (message) => this.#recorder.warn(message),
    );
    // A turn later, so that its owner holds it before anything starts.
    this.finished = Promise.resolve().then(() => this.#run(past));
  }

  get decided(): Promise<Cause> {
    return this.#decided.promise;
  }

  cap(): void {
    this.#stages.capAgent();
  }

  async stop(options: StopOptions = {}): Promise<void> {
    if (this.#phase !== "over") {
      this.#recorder.interruption ??= options.cause === "shutdown" ? "shutdown" : "cancelled";
      this.#interrupted.abort();
      if (!this.#isOpen) this.#images.abort();
      if (this.#phase === "attempting") this.#workspace.cancelStarts?.();
      const stops = Promise.all([
        this.#trees.stop(options),
        options.force && this.#teardown.stop(options),
        this.#controls.at(-1)?.stop(options),
      ]);
      await Promise.allSettled([stops, this.finished]);
    }
    if (!this.#isSandboxGone) await this.#closeWorkspace();
    if (this.#isSandboxGone) return;
    // Nothing else confirms the cleanup, so whatever could not be stopped is asked again.
    const scopes = [this.#trees, this.#teardown].filter(({ size }) => size > 0);
    await Promise.all([...scopes, this.#controls.at(-1)].map((owner) => owner?.stop(options)));
  }

  async #run(past: PastLaunch | undefined): Promise<Evidence> {
    const isVacated = past && (await this.#workspace.isVacated());
    this.#host = this.#options.host?.begin();
    if (!past) this.#phase = "attempting";
    try {
      if (this.#planningError) throw this.#planningError;
      if (this.#plan && !past) await this.#attemptUnedited(this.#plan, this.#plan.editWatches ?? []);
    } catch (error) {
      if (!past) this.#recorder.recordFailureToStart(error);
    }
    this.#phase = "concluding";
    this.#host?.end();
    if (this.#workspace.losses) this.#recorder.recordSandboxLosses(await this.#workspace.losses());
    if (past) this.#recorder.recordLoss(past, isVacated === true);
    await this.#stopTrees();
    if (this.#plan) await this.#tearDown(this.#plan, past !== undefined);
    this.#plan?.onStage?.();
    await this.#conclude(past !== undefined);
    this.#phase = "over";
    if (this.#plan?.sandbox) for (const holder of [this.#images, this.#interrupted]) holder.abort();
    return this.#recorder.evidence;
  }

  async #attemptUnedited(plan: Plan, [watch, ...others]: readonly EditWatch[]): Promise<void> {
    if (!watch) return this.#attempt(plan);
    const edited = await watch.during(() => this.#attemptUnedited(plan, others));
    if (edited !== undefined) this.#recorder.recordEdit(edited);
  }

  async #attempt(plan: Plan): Promise<void> {
    const recorder = this.#recorder;
    await this.#workspace.open(this.#images);
    this.#isOpen = true;
    if (plan.setup) {
      const { outcome } = await this.#stages.runScript("setup", plan.setup, plan, this.#trees);
      if (!isSuccess(outcome)) {
        if (recorder.interruption) throw new Error("interrupted");
        recorder.evidence.details.failed_script = "setup";
        return recorder.blame("setup_failed", `setup failed: ${endingOf(outcome)}`);
      }
    }
    const saver = plan.save_work ? new WorkSaver(this.#workspace, this.#stages, recorder) : undefined;
    await runSteps({
      saver,
      plan,
      recorder,
      workspace: this.#workspace,
      stages: this.#stages,
      kept: this.#kept,
      captures: this.#captures,
      freshPath: this.#options.freshPath,
      host: this.#host,
      scope: this.#trees,
      interrupted: this.#interrupted,
      decide: this.#decided.resolve,
    });
    await saver?.afterSteps(this.#trees);
  }

  async #stopTrees(): Promise<void> {
    // A failure shows in the outcomes, and the scope keeps the tree for `stop` to retry.
    if (this.#trees.size > 0) {
      await this.#trees.stop({ cause: "completed" }).catch(() => {
        this.#recorder.evidence.is_clean = false;
      });
    }
    await this.#recorder.recordLingering();
  }

  async #tearDown(plan: Plan, isRecovery: boolean): Promise<void> {
    const script = plan.teardown;
    if (!script) return;
    try {
      if (isRecovery) await this.#workspace.reopen();
      const { outcome } = await this.#stages.runScript(
        "teardown",
        script,
        plan,
        this.#teardown,
        this.#recorder.agent?.outcome,
      );
      if (!isSuccess(outcome)) throw new Error(endingOf(outcome));
    } catch (error) {
      // The reward was fairly earned by then, so it stands.
      this.#recorder.warn(`teardown failed: ${messageOf(error)}`);
    }
  }

  async #conclude(isRecovery: boolean): Promise<void> {
    const { evidence, agent } = this.#recorder;
    const outcomes = await Promise.all(this.#stages.scriptOutcomes);
    if (agent && !isRecovery) outcomes.push(agent.outcome);
    if (outcomes.some(({ clean }) => !clean)) evidence.is_clean = false;
    await this.#closeWorkspace().catch(() => {
      evidence.is_clean = false;
    });
    if (this.#isSandboxGone && !isRecovery) evidence.is_clean = true;
    if (this.#plan?.knownResults && this.#captures.length > 0) await this.#runControls(this.#plan);
    if (evidence.outcome && !isRecovery) evidence.outcome.clean = evidence.is_clean;
    else if (evidence.outcome) evidence.outcome.clean &&= evidence.is_clean;
    this.#recorder.warnOfRefusedHosts();
    const logs = closeLogs(this.#stages.logs, this.#recorder, this.#options.logs.emptyFile);

    const keep = this.#plan?.keep;
    if (keep === "all") evidence.details.workdir = this.#workspace.keptWork;
    // The queue gives the verdict, since only it knows the calls.
    else if (keep === "failed") evidence.held_workdir = this.#workspace.keptWork;
    else await this.dropWorkdir();
    const { state } = verdict(evidence, NO_CALLS);
    const sizes = isRecovery ? this.#options.logs.sizesOf(this.#id) : logs.sizes;
    if (this.#kept.bytes > 0) sizes.push(this.#kept.bytes);
    if (this.#kept.folder) evidence.details.files_dir = this.#kept.folder;
    // If the store cannot be written, saving the report fails too, and says so.
    this.#options.logs.keep(this.#id, sizes, state === "failed", logs.takenBytes).catch(() => {});
  }

  get #attempted(): Attempt {
    const printed = (name: "stdout" | "stderr"): string | undefined => {
      const log = this.#stages.logs.get(name);
      return log?.hasFile ? log.wholePath : undefined;
    };
    const { evidence } = this.#recorder;
    return {
      evidence,
      captures: this.#captures,
      printed: { stdout: printed("stdout"), stderr: printed("stderr") },
    };
  }

  /** Each control is a rollout of its own. */
  async #runControls(plan: Plan): Promise<void> {
    const recorder = this.#recorder;
    const options = forControls(this.#options, (name) => this.#workspace.freshPath(name));
    const attempt = async (changed: Plan): Promise<Attempt> => {
      this.#interrupted.signal.throwIfAborted();
      const ticket = { id: this.#id, token: `${this.#token}/control-${this.#controls.length}` };
      const control = new LocalWork(ticket, options, () => changed);
      this.#controls.push(control);
      if (!(await control.finished).is_clean) recorder.evidence.is_clean = false;
      this.#interrupted.signal.throwIfAborted();
      return control.#attempted;
    };
    await runControls(plan, this.#attempted, recorder, attempt).catch((error) =>
      recorder.blame(
        recorder.interruption ?? "check_lost",
        `its controls did not finish: ${messageOf(error)}`,
      ),
    );
  }

  async #closeWorkspace(): Promise<void> {
    const { facts } = this.#workspace;
    if (facts) this.#recorder.evidence.details.sandbox = facts;
    this.#isSandboxGone = await this.#workspace.close((this.#plan?.keep ?? "none") !== "none");
  }

  async dropWorkdir(): Promise<void> {
    await this.#workspace
      .remove(
        this.#recorder.evidence.is_clean &&
          (this.#isSandboxGone || this.#recorder.agent?.outcome.clean !== false),
      )
      .catch((error) => {
        this.#recorder.warn(`its work folder could not be removed: ${messageOf(error)}`);
      });
  }
}
