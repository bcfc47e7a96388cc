import type { CancelResult } from "../rollout/claim.js";
import type * as Wire from "../rollout/inspection.js";
import { wholeTaskOf } from "../runs/hidden-fields.js";
import { Listing } from "../store/listing.js";
import { Pruning } from "../store/pruning.js";
import type { Store } from "../store/store.js";
import { type Step, type StepPage, stepsOf } from "../trajectory/conversation.js";
import { exportRun } from "./export.js";
import { logsOf, readLog } from "./logs.js";
import { chosenRun, NotFoundError, rolloutStartingWith, runNamed } from "./names.js";
import { overviewOf } from "./overview.js";
import { rolloutSummary } from "./rollout-status.js";

const INPUT_LENGTH_MAX = 256 * 1024;
const STEPS_AT_ONCE = 20;
/** How many earlier calls a request is compared with, to leave out the history that it repeats. */
const HISTORIES_MAX = 3;

/** Looks at a state folder, and steers what runs on it. */
export class Inspector implements Wire.Inspection {
  readonly #listing: Listing;

  /** Only the gateway's own process knows how many model calls are in flight. */
  constructor(
    readonly store: Store,
    readonly inflight: () => number | null = () => null,
  ) {
    this.#listing = new Listing(store.database);
  }

  async overview(query: Wire.OverviewQuery): Promise<Wire.Overview> {
    return overviewOf(this.store, query, this.inflight());
  }

  async list(query: Wire.ListQuery): Promise<Wire.RolloutPage> {
    const { ids, cursor } = this.#listing.page(chosenRun(this.store, query.run), query);
    return { items: ids.flatMap((id) => this.#summary(id) ?? []), cursor };
  }

  async detail(prefix: string): Promise<Wire.RolloutDetail> {
    const { store } = this;
    const id = rolloutStartingWith(store, prefix);
    const summary = this.#summary(id);
    const input = wholeTaskOf(store, id) ?? store.rollouts.get(id)?.input;
    if (!summary || !input) throw new NotFoundError(`Rollout ${id} has just been deleted.`);
    const report = store.endings.reportOf(id);
    return {
      ...summary,
      input: input.text.slice(0, INPUT_LENGTH_MAX),
      is_input_truncated: input.text.length > INPUT_LENGTH_MAX,
      outcome: report?.outcome ?? null,
      stopped: report?.leftovers ?? [],
      details: report?.details ?? {},
      activity: store.events.evidence(id),
      logs: logsOf(store, id),
    };
  }

  async steps(prefix: string, offset: number): Promise<StepPage> {
    const first = Math.max(0, offset - HISTORIES_MAX);
    const events = this.store.events.of(rolloutStartingWith(this.store, prefix), undefined, first);
    const steps: Step[] = [];
    let index = first;
    for (const step of stepsOf(events, HISTORIES_MAX)) {
      if (index++ >= offset && steps.push(step) === STEPS_AT_ONCE) break;
    }
    return { steps, next_offset: offset + steps.length };
  }

  async log(prefix: string, name: Wire.LogName, offset: number): Promise<Wire.LogChunk> {
    // The logs of a rollout that its trainer has deleted are still found by its whole id.
    const id = logsOf(this.store, prefix).length > 0 ? prefix : rolloutStartingWith(this.store, prefix);
    return readLog(this.store, id, name, offset);
  }

  async cancel(id: string): Promise<CancelResult> {
    return this.store.write(() => this.store.rollouts.cancel(id));
  }

  async export({ run, format }: Wire.ExportQuery): Promise<AsyncIterable<string>> {
    return exportRun(this.store, chosenRun(this.store, run), format);
  }

  async prune(request: Wire.PruneRequest): Promise<Wire.Pruned> {
    const only = request.run === undefined ? undefined : runNamed(this.store, request.run);
    return new Pruning(this.store, request).prune(only);
  }

  #summary(id: string): Wire.RolloutSummary | undefined {
    const stored = this.#listing.summary(id);
    return stored && rolloutSummary(this.store, stored);
  }
}
