import { setTimeout as sleep } from "node:timers/promises";
import { type GatewayClient, GatewayError, type State } from "../src/client/index.js";
import type { Chance } from "./chance.js";
import type { Task } from "./judge.js";

const BATCH_LENGTH = 25;
const BACKLOG_MAX = 100;
export const QUICK_KINDS = [
  "succeed",
  "succeed",
  "fail",
  "crash",
  "escape",
  "escape",
  "escape-stubborn",
  "escape-forking",
];
const SLOW_KINDS = ["flood", "hang", "hang-politely", "hang-stubbornly"];

/** Queues the rollouts, writes events, cancels a few, and remembers all that it was told. */
export class Trainer {
  readonly tasks = new Map<string, Task>();
  /** Each ending as it was first read. */
  readonly endings = new Map<string, State>();
  readonly acknowledgedEvents = new Set<string>();
  #after = 0;

  constructor(
    private readonly client: GatewayClient,
    private readonly total: number,
    private readonly recipes: readonly string[],
    private readonly chance: Chance,
  ) {}

  get isDone(): boolean {
    return this.endings.size === this.total;
  }

  async step(): Promise<void> {
    try {
      const page = await this.client.listFinished({ after: this.#after });
      for (const { rollout_id, state } of page.items)
        if (!this.endings.has(rollout_id)) this.endings.set(rollout_id, state);
      this.#after = page.next_after;
      await this.#enqueue();
      await this.#meddle();
    } catch (error) {
      if (!(error instanceof GatewayError) || error.status !== null) throw error;
    }
    await sleep(50);
  }

  /** Only a batch that was not acknowledged is sent again, so a lost one would never finish. */
  async #enqueue(): Promise<void> {
    const { tasks, chance } = this;
    if (tasks.size - this.endings.size < BACKLOG_MAX) {
      for (const end = Math.min(tasks.size + BATCH_LENGTH, this.total); tasks.size < end; ) {
        const kind = chance.pick(chance.between(0, 9) === 0 ? SLOW_KINDS : QUICK_KINDS);
        tasks.set(String(tasks.size), {
          kind,
          number: chance.between(1, 100),
          isQueued: false,
          isCancelled: false,
        });
      }
    }
    const unsent = [...tasks].filter(([, task]) => !task.isQueued);
    if (unsent.length === 0) return;
    await this.client.createRollouts(
      unsent.map(([rollout_id, { kind, number }]) => ({
        rollout_id,
        input: { kind, number },
        config: {
          local: { agent_class: this.recipes[Number(rollout_id) % this.recipes.length] },
          timeout_seconds: kind.startsWith("hang") ? 1 : 120,
        },
      })),
    );
    for (const [, task] of unsent) task.isQueued = true;
  }

  async #meddle(): Promise<void> {
    const unfinished = [...this.tasks].filter(([id]) => !this.endings.has(id));
    if (unfinished.length === 0) return;
    // The oldest are the ones that are running.
    const [id, task] = this.chance.pick(unfinished.slice(0, 20));
    await this.client.postEvent(id, "note");
    this.acknowledgedEvents.add(id);
    if (this.chance.between(0, 19) > 0) return;
    task.isCancelled = true;
    await this.client.cancelRollout(id);
  }
}
