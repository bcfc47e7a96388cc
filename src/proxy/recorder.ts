import { type Model, serverNameOf } from "../schemas/model.js";
import type { CallFacts } from "../scoring/activity.js";
import { type CallEnding, isModelFault, type PolicyVersions } from "../scoring/calls.js";
import type { Exchange, TryResult } from "./exchange.js";
import { type Ended, factsOf, recordOf } from "./record.js";
import type { PreparedRequest } from "./request.js";
import type { CallRequest } from "./upstream-request.js";

const CHAT_HINT = "If the server speaks only chat completions, pass --model-api chat";

export type Conclusion = Pick<TryResult, "ending" | "status" | "message">;

const isUnfinished = (ending: CallEnding): boolean => ending === "abandoned" || isModelFault(ending);

/** Gathers what happens to one call, and writes it down when the call ends. A lookup leaves nothing. */
export class Recorder {
  /** Of the policy, when the latest try was sent and when it ended. Absent if no pause holds this call. */
  versions: PolicyVersions | undefined;
  isResent = false;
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
    return serverNameOf(this.server);
  }

  tried({ hasRelayed, heardAt }: Exchange, { ending }: Conclusion): void {
    this.#wasUnanswered = !hasRelayed && isUnfinished(ending);
    this.#silentMs = (this.#wasUnanswered ? this.#silentMs : 0) + performance.now() - heardAt;
  }

  /** The server broke the latest try off while its weights changed, and the agent has had none of it. */
  wasAbortedByUpdate({ ending, status }: Conclusion): boolean {
    const [first, last] = this.versions ?? [];
    const isBrokenOff = ending === "model_cut_short" || (status >= 500 && isModelFault(ending));
    return first !== last && isBrokenOff && this.#wasUnanswered;
  }

  async record(result: Omit<TryResult, "tell">): Promise<CallFacts | undefined> {
    const { prepared, isResent } = this;
    if (prepared.operation.purpose === "lookup") return undefined;
    const { rollout, attemptId, finder } = this.owner;
    const ended = this.#ended(result);
    const latencyMs = performance.now() - this.#startedAt;
    const data = recordOf(prepared, ended, this.server, this.retries, latencyMs);
    const facts = this.#factsOf(ended);
    facts.versions = this.versions;
    await rollout.record({ attemptId, data, finder, facts, latencyMs, isResent });
    return facts;
  }

  /** For a call that leaves no event, as in Agent Lightning, but still tells why the agent got no answer. */
  async note(conclusion: Conclusion): Promise<void> {
    if (this.prepared.operation.purpose === "lookup") return;
    await this.owner.rollout.note(this.#factsOf(this.#ended(conclusion)));
  }

  #factsOf(ended: Ended): CallFacts {
    const { isJudge, isFromScript, wait, signal } = this.owner;
    const toldAtMs = signal.aborted ? undefined : Date.now();
    return factsOf(this.prepared, { isJudge, isFromScript, startedAtMs: wait.startedAtMs, toldAtMs }, ended);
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
