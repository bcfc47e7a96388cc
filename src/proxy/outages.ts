import { type Model, serverNameOf } from "../schemas/model.js";
import type { Store } from "../store/store.js";
import { formatDuration } from "../wording/figures.js";
import type { ControlResult } from "./controls.js";
import type { Conclusion } from "./recorder.js";

/** The least gap between two control calls to a server that is down. */
const RECHECK_MS = 1000;
/** How long a replica that has failed a call gets no more, if there is another. */
const AVOID_MS = 10_000;

export interface Outage {
  readonly failure: Conclusion;
  /** From when the run's patience counts. */
  since: number;
  /** Repeats the control call that found it. */
  control(): Promise<ControlResult>;
  /** When it may be checked again. Infinity while a control call is under way. */
  checkAt: number;
  /** The run's patience has run out. */
  isGivenUp?: true;
}

/** No connection, silence or a 5xx. */
const isDown = ({ failure }: ControlResult): boolean => (failure?.status ?? 0) >= 500;

/** What one run has seen of one model server. */
export class ServerHealth {
  /** A server that never has may be a wrong address, which is not worth waiting for. */
  hasAnswered = false;
  outage: Outage | undefined;
  /** When a control call last found it down, or only just back. */
  downAt = Number.NEGATIVE_INFINITY;

  constructor(
    private readonly store: Store,
    private readonly run: number,
    private readonly onTrouble: (message: string) => void,
  ) {}

  noteAnswer(): void {
    this.hasAnswered = true;
    this.outage = undefined;
  }

  noteControl(result: ControlResult, control: Outage["control"]): void {
    const now = performance.now();
    if (!result.failure || !isDown(result)) return;
    this.downAt = now;
    if (!this.hasAnswered || this.outage) return;
    this.outage = { failure: result.failure, since: now, control, checkAt: now };
    this.onTrouble(`The model server has stopped answering, so calls wait for it: ${result.failure.message}`);
  }

  /** Asked by each call that waits. Ends the outage if the server is back, and stops the run if it stays away. */
  async recheck(outage: Outage, patienceMs: number): Promise<void> {
    if (performance.now() < outage.checkAt) return;
    outage.checkAt = Number.POSITIVE_INFINITY;
    const result = await outage.control().finally(() => {
      outage.checkAt = performance.now() + RECHECK_MS;
    });
    if (isDown(result)) this.downAt = performance.now();
    if (this.outage !== outage || (isDown(result) && performance.now() - outage.since < patienceMs)) return;
    if (isDown(result)) {
      const message = `the model server answered nobody for ${formatDuration(patienceMs)} (--model-patience): ${result.failure?.message}`;
      await this.store.write(() => this.store.runs.stop(this.run, { reason: "model_outage", message }));
      outage.isGivenUp = true;
      this.hasAnswered = false;
    }
    this.outage = undefined;
  }
}

export class ServerHealths {
  readonly #byRunAndServer = new Map<string, ServerHealth>();
  /** For all runs, since a trainer may start one for each step. */
  readonly #avoidedUntil = new Map<string, number>();

  constructor(
    private readonly store: Store,
    private readonly onTrouble: (message: string) => void,
  ) {}

  avoid(server: string): void {
    const now = performance.now();
    for (const [other, until] of this.#avoidedUntil) if (until <= now) this.#avoidedUntil.delete(other);
    this.#avoidedUntil.set(server, now + AVOID_MS);
  }

  /** The replicas that are not known to be down. No call waits for the others, so they are checked from here. */
  liveAmong(run: number, replicas: readonly Model[]): readonly Model[] {
    const now = performance.now();
    const down: [ServerHealth, Outage][] = [];
    const live = replicas.filter((replica) => {
      const name = serverNameOf(replica);
      const health = this.#byRunAndServer.get(`${run} ${name}`);
      if (health?.outage) down.push([health, health.outage]);
      return !health?.outage && (this.#avoidedUntil.get(name) ?? 0) <= now;
    });
    for (const [health, outage] of down) {
      if (live.length > 0) outage.since = now;
      // With no end to its patience it writes nothing, and a control call that fails is its result.
      void health.recheck(outage, Number.POSITIVE_INFINITY).catch(() => {});
    }
    return live;
  }

  /** One that is a rollout's own is not remembered: there is another for each rollout, and no control call to it. */
  of(run: number, server: string, isRolloutsOwn = false): ServerHealth {
    const key = `${run} ${server}`;
    const health = this.#byRunAndServer.get(key) ?? new ServerHealth(this.store, run, this.onTrouble);
    if (!isRolloutsOwn) this.#byRunAndServer.set(key, health);
    return health;
  }
}
