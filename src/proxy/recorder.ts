import type { Model } from "../schemas/model.js";
import type { CallFacts } from "../scoring/activity.js";
import { type CallEnding, isModelFault } from "../scoring/calls.js";
import type { Exchange, TryResult } from "./exchange.js";
import { type Ended, factsOf, recordOf } from "./record.js";
import type { PreparedRequest } from "./request.js";
import type { CallRequest } from "./upstream-request.js";

const CHAT_HINT = "If the server speaks only chat completions, pass --model-api chat";

export type Conclusion = Pick<TryResult, "ending" | "status" | "message">;

const isUnfinished = (ending: CallEnding): boolean => ending === "abandoned" || isModelFault(ending);

/** Gathers what happens to one call, and writes it down when the call ends. A lookup leaves nothing. */
export class Recorder {
  policyVersion = 0;
  retries = 0;
  readonly #startedAt = performance.now();
  #silentMs = 0;
  #wasUnanswered = true;

  /** `prepared` and `server` are those of the latest try. */
  constructor(
    private readonly owner: CallRequest,
    public prepared: PreparedRequest,
    public server: Model,
  ) {}

  get serverName(): string {
    return `${this.server.model} ${this.server.endpoint}`;
  }

  tried({ hasRelayed, heardAt }: Exchange, { ending }: Conclusion): void {
    this.#wasUnanswered = !hasRelayed && isUnfinished(ending);
    this.#silentMs = (this.#wasUnanswered ? this.#silentMs : 0) + performance.now() - heardAt;
  }

  async record(result: Omit<TryResult, "tell">): Promise<CallFacts | undefined> {
    const { prepared, policyVersion } = this;
    if (prepared.operation.purpose === "lookup") return undefined;
    const { rollout, attemptId } = this.owner;
    const ended = this.#ended(result);
    const latencyMs = performance.now() - this.#startedAt;
    const data = recordOf(prepared, ended, this.server, this.retries, latencyMs);
    const facts = this.#factsOf(ended);
    await rollout.record({ attemptId, data, facts, latencyMs, policyVersion });
    return facts;
  }

  /** For a call that leaves no event, as in Agent Lightning, but still tells why the agent got no answer. */
  async note(conclusion: Conclusion): Promise<void> {
    if (this.prepared.operation.purpose === "lookup") return;
    await this.owner.rollout.note(this.#factsOf(this.#ended(conclusion)));
  }

  #factsOf(ended: Ended): CallFacts {
    const { isJudge, isScripts, wait, signal } = this.owner;
    const toldAtMs = signal.aborted ? undefined : Date.now();
    return factsOf(this.prepared, { isJudge, isScripts, startedAtMs: wait.startedAtMs, toldAtMs }, ended);
  }

  #ended({ ending, status, message, response, routedExperts }: Conclusion & Partial<TryResult>): Ended {
    const { asChunks, purpose } = this.prepared.operation;
    const mayLackApi =
      (status === 404 || status === 405) && !asChunks && purpose === "generation" && !this.owner.isJudge;
    const silent_ms = isUnfinished(ending) ? Math.round(this.#silentMs) : 0;
    return {
      last: {
        ending,
        http_status: status,
        message: mayLackApi ? `${message}. ${CHAT_HINT}` : message,
        silent_ms,
      },
      response,
      routedExperts,
      wasUnanswered: this.#wasUnanswered && isUnfinished(ending),
    };
  }
}
