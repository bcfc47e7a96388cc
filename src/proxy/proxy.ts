import type { Logger } from "pino";
import { disconnection } from "../http/disconnection.js";
import { HttpError } from "../http/errors.js";
import type { RawJson } from "../json/raw-json.js";
import { type Model, pinnedEndpoint } from "../rollout/model.js";
import type { Store } from "../store/store.js";
import { type AgentRequest, Call, type CallContext } from "./call.js";
import type { Dialect } from "./dialects/dialect.js";
import { Gate } from "./gate.js";
import { type Mode, type PreparedRequest, prepareRequest } from "./request.js";
import type { ProxySettings } from "./settings.js";
import { upstreamDispatcher } from "./upstream.js";

interface LiveCall {
  rolloutId: string;
  cancellation: AbortController;
  recorded: Promise<void>;
}

/** Forwards agents' model calls, and records each as an event of its rollout. */
export class ModelProxy {
  readonly gate: Gate;
  readonly #context: CallContext;
  readonly #calls = new Set<LiveCall>();

  constructor(
    private readonly store: Store,
    private readonly settings: ProxySettings,
    log: Logger,
  ) {
    this.gate = new Gate(settings.concurrency);
    // A run that shares the folder with a gateway has a model of its own, which no trainer pauses.
    if (settings.endpoint === undefined) this.gate.setPause(store.models.pause());
    const isBudgetSpent = (): boolean => this.isBudgetSpent;
    this.#context = {
      store,
      settings,
      gate: this.gate,
      dispatcher: upstreamDispatcher(settings.silenceMsMax),
      log,
      isBudgetSpent,
    };
  }

  get modelName(): string {
    return this.settings.modelName;
  }

  get isBudgetSpent(): boolean {
    const { tokenBudget, run } = this.settings;
    if (tokenBudget === undefined) return false;
    const { prompt_tokens, completion_tokens } = this.store.events.modelTally(run);
    return prompt_tokens + completion_tokens >= tokenBudget;
  }

  prepare(asked: RawJson, dialect: Dialect, mode: Mode): PreparedRequest {
    return prepareRequest(asked, dialect, mode, this.settings);
  }

  async forward(request: AgentRequest): Promise<void> {
    const { rolloutId, incoming } = request;
    const server = this.#serverFor(rolloutId);
    const cancellation = disconnection(incoming);
    const recorded = new Call(this.#context, request, server, cancellation.signal).run();
    const call = { rolloutId, cancellation, recorded };
    this.#calls.add(call);
    try {
      await recorded;
    } finally {
      this.#calls.delete(call);
    }
  }

  /** Cancels what a rollout still has in flight. Resolves once all its calls are on record. */
  settle(rolloutId: string): Promise<void> {
    return cancel([...this.#calls].filter((call) => call.rolloutId === rolloutId));
  }

  async close(): Promise<void> {
    await cancel([...this.#calls]);
    await this.#context.dispatcher.destroy();
  }

  #serverFor(rolloutId: string): Model {
    const { modelName: model, endpoint } = this.settings;
    if (endpoint !== undefined) return { model, endpoint, version: 0 };
    const server = pinnedEndpoint(rolloutId, this.store.models.serving(model));
    if (!server) throw new HttpError(503, `No servers available for model '${model}'`);
    return server;
  }
}

async function cancel(calls: readonly LiveCall[]): Promise<void> {
  for (const { cancellation } of calls) cancellation.abort();
  await Promise.allSettled(calls.map(({ recorded }) => recorded));
}
