import { GatewayError } from "../../client/connection.js";
import type { CallTrouble } from "../../schemas/claim.js";
import { type Observer, type Queue, QueueUnavailableError, type Ticket } from "../ports.js";

/** A queue on another server. */
export interface RemoteQueue extends Queue {
  /** Ends its background work. */
  close(): void;
}

export interface RemoteObserver extends Observer {
  /** The server has taken a success for which no reward was ever posted. */
  onUnrewarded?(ticket: Ticket): void;
}

/** Whatever a server answers may pass, and a controller that gave up would take its running agents with it. */
export function retryable<Answer>(request: Promise<Answer>): Promise<Answer> {
  return request.catch((error: unknown) => {
    throw error instanceof GatewayError ? new QueueUnavailableError(error.message, { cause: error }) : error;
  });
}

/** One rollout's requests to its gateway, where they pass through its controller. */
export interface ForwardedCalls {
  /** Time for which one of them was waiting for the gateway. */
  readonly heldMs: number;
  readonly isWaiting: boolean;
  /** Breaks off those that are still in flight. Resolves once it is known what has become of them all. */
  settle(): Promise<CallTrouble | undefined>;
  close(): void;
}
