import { setTimeout as sleep } from "node:timers/promises";
import { Connection, GatewayError } from "../src/client/connection.js";
import { runsThrough } from "../src/client/runs-client.js";
import { RawJson } from "../src/json/raw-json.js";
import type { ResultRow } from "../src/schemas/row.js";
import type { RunService } from "../src/schemas/run-service.js";
import type { Store } from "../src/store/store.js";
import type { Chance } from "./chance.js";
import type { Task } from "./judge.js";
import { QUICK_KINDS } from "./trainer.js";

const SAMPLES = 2;
const ASKING_KINDS = ["ask", "ask", "ask-impatiently", "ask-impatiently"];

interface Try {
  id: string;
  task_index: number;
  sample: number;
  state: string;
  fault: string;
  is_retried: number;
}

/** Starts a run on the gateway, and remembers each row that it was sent. */
export class RunClient {
  readonly rows: ResultRow[] = [];
  readonly #tasks: Task[];
  readonly #connection: Connection;
  readonly #runs: RunService;

  constructor(
    url: string,
    key: string,
    private readonly recipe: string,
    private readonly modelUrl: string,
    rollouts: number,
    chance: Chance,
  ) {
    this.#connection = new Connection({ url, key });
    this.#runs = runsThrough(this.#connection, () => {});
    this.#tasks = Array.from({ length: Math.ceil(rollouts / SAMPLES) }, () => ({
      kind: chance.pick([...QUICK_KINDS, ...ASKING_KINDS, ...ASKING_KINDS]),
      number: chance.between(1, 100),
      isQueued: true,
      isCancelled: false,
    }));
  }

  async follow(signal: AbortSignal): Promise<void> {
    const { recipe } = this;
    const request = {
      name: recipe,
      recipe,
      samples: SAMPLES,
      retries: 1,
      max_faults: 0,
      model: { name: "right", url: this.modelUrl },
    };
    const tasks = this.#tasks.map((task) => RawJson.of(task));
    try {
      // Sent again under its name until it is answered, which must not queue anything twice.
      while (!(await this.#runs.start(request, tasks).catch(unlessUnanswered)))
        await sleep(50, undefined, { signal });
      for (let after = 0, done = false; !done; ) {
        const page = await this.#runs.results(recipe, { after, wait: 5 }, signal);
        this.rows.push(...page.rows);
        ({ next_after: after, done } = page);
      }
    } catch (error) {
      if (!signal.aborted) throw error;
    } finally {
      await this.#connection.close();
    }
  }

  /** Every try, with its task, and its state as this client first read it. */
  tries(store: Store): { id: string; task: Task; firstSeenState: string }[] {
    const seen = new Map(this.rows.map((row) => [row.rollout_id, row.state]));
    return this.#stored(store).map(({ id, task_index, state }) => ({
      id,
      task: this.#tasks[task_index] as Task,
      firstSeenState: seen.get(id) ?? state,
    }));
  }

  *violations(store: Store): Generator<string> {
    const tries = this.#stored(store);
    const last = tries.filter(({ is_retried }) => !is_retried);
    const slots = new Set(last.map(({ task_index, sample }) => `${task_index}.${sample}`));
    if (last.length !== slots.size || slots.size !== this.#tasks.length * SAMPLES)
      yield `the run ${this.recipe} does not have one last try of each sample`;
    if (String(this.rows.map((row) => row.rollout_id).sort()) !== String(last.map(({ id }) => id).sort()))
      yield `the run ${this.recipe} did not send each last try once`;
    for (const { id, fault, is_retried } of tries)
      if (is_retried && fault !== "infrastructure")
        yield `a second chance: rollout ${id} counted, and was repeated`;
  }

  #stored(store: Store): Try[] {
    const sql = "SELECT * FROM rollouts WHERE run = (SELECT id FROM runs WHERE name = ?)";
    return store.database.all(sql, this.recipe);
  }
}

function unlessUnanswered(error: unknown): undefined {
  if (!(error instanceof GatewayError) || error.status !== null) throw error;
}
