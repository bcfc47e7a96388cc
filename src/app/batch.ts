import { Controller } from "../controller/controller.js";
import type { Runner } from "../controller/ports.js";
import { shutDownController } from "../controller/shut-down.js";
import { type Result, resultsOf } from "../results/results.js";
import type { Report } from "../rollout/report.js";
import { Scope } from "../scope/scope.js";
import type { ModelTally } from "../store/events.js";
import type { Run } from "../store/runs.js";
import { Store } from "../store/store.js";
import { enqueueTasks } from "./enqueue.js";
import { openRun } from "./open-run.js";
import { startRunGateway } from "./run-gateway.js";
import { RunLedger } from "./run-ledger.js";
import { type RunEnding, RunQueue } from "./run-queue.js";
import type { RunContext, RunnerFactory, RunSettings } from "./settings.js";
import { spoolTasks } from "./task-spool.js";

export interface Progress {
  total: number;
  running: number;
  succeeded: number;
  failed: number;
}

export interface BatchWatcher {
  /** Stops the run when it resolves. */
  interrupted: Promise<unknown>;
  /** Skips the grace period of that stop. */
  hurried: AbortSignal;
  onFailure(taskIndex: number, report: Report): void;
  onTrouble(message: string): void;
  onEnding(ending: RunEnding): void;
}

/** One run that this process holds, from its checked tasks to its results. */
export class Batch {
  private constructor(
    private readonly context: RunContext,
    private readonly createRunner: RunnerFactory,
    readonly isResumed: boolean,
  ) {}

  /** Checks everything, then creates or resumes the run and queues its work. It launches nothing. */
  static async open(settings: RunSettings, onQueuing: (run: Run) => void): Promise<Batch> {
    const spool = await spoolTasks(settings);
    let store: Store | undefined;
    try {
      const createRunner = await settings.subject.prepare();
      store = new Store(settings.stateFolder);
      const { run, isResumed } = await openRun(store, settings, spool);
      const context = { settings, store, run };
      onQueuing(run);
      await enqueueTasks(context, spool);
      return new Batch(context, createRunner, isResumed);
    } catch (error) {
      store?.close();
      throw error;
    } finally {
      spool.close();
    }
  }

  get run(): Run {
    return this.context.run;
  }

  /** Counts each task and sample once, by its last try. */
  get progress(): Progress {
    const rows = this.context.store.database.all<{ state: string; count: number }>(
      "SELECT state, sum(count - deleted) AS count FROM tallies WHERE run = ? AND NOT is_retried GROUP BY state",
      this.run.id,
    );
    const countOf = (wanted: string): number => rows.find(({ state }) => state === wanted)?.count ?? 0;
    return {
      total: this.run.total,
      running: countOf("running"),
      succeeded: countOf("succeeded"),
      failed: countOf("failed"),
    };
  }

  /** Runs what is queued. When it resolves, nothing is left running, unless the ending says otherwise. */
  async work(watcher: BatchWatcher): Promise<RunEnding> {
    const shared = new Scope();
    try {
      const gateway = await startRunGateway(this.context);
      if (gateway) shared.add(gateway);
      const context = { ...this.context, gateway };
      return await this.#control(context, this.createRunner(context, shared, watcher.onTrouble), watcher);
    } finally {
      await shared.stop();
    }
  }

  /** Over every try, and undefined if the run has no model. */
  get modelUsage(): ModelTally | undefined {
    const { settings, store, run } = this.context;
    return settings.model && store.events.modelTally(run.id);
  }

  async #control(context: RunContext, runner: Runner, watcher: BatchWatcher): Promise<RunEnding> {
    const { store, settings, run } = context;
    const queue = new RunQueue(context, (id, report) => watcher.onFailure(this.#taskIndexOf(id), report));
    const controller = new Controller({
      queue,
      ledger: new RunLedger(store, `run ${run.id}`),
      runner,
      slots: settings.slots,
      observer: { onTrouble: watcher.onTrouble },
    });
    void watcher.interrupted.then(() => queue.end({ kind: "interrupted" }));
    void controller.halted.then((error) => queue.end({ kind: "broken", error }));

    const ending = await queue.ending;
    watcher.onEnding(ending);
    try {
      await shutDownController(controller, watcher.hurried);
      return ending;
    } catch (error) {
      return ending.kind === "broken" ? ending : { kind: "broken", error };
    } finally {
      queue.close();
    }
  }

  results(): Iterable<Result> {
    return resultsOf(this.context.store, this.run.id);
  }

  close(): void {
    this.context.store.close();
  }

  #taskIndexOf(id: string): number {
    const sql = "SELECT task_index FROM rollouts WHERE id = ?";
    return this.context.store.database.get<{ task_index: number }>(sql, id)?.task_index ?? -1;
  }
}
