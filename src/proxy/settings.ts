import type { Rewriting } from "./request.js";
import type { Backoff } from "./upstream.js";

export interface ProxySettings extends Rewriting {
  /** The one model server of a run. Without it, calls go to those that a trainer registers. */
  endpoint?: string;
  /** Sent to the model server, and to no one else. */
  modelKey?: string;
  /** Calls at the model server at once. Default: no limit. */
  concurrency?: number;
  /** The run whose tokens count against `tokenBudget`. Once it is spent, calls get 402. */
  run?: number;
  backoff?: Backoff;
  /** The gap between signs of life on a stream that waits for a whole answer. */
  keepAliveMs?: number;
  /** How long a model server may send nothing. */
  silenceMsMax?: number;
}
