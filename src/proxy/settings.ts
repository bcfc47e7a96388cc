import type { CallRules } from "../schemas/model.js";
import type { RolloutHead } from "../store/rows.js";
import type { Backoff } from "./upstream.js";

export interface ProxySettings {
  /** For a rollout that has no rules of its own, as Agent Lightning's have none. */
  defaultRules?: CallRules;
  /** Asked at every call. */
  rulesFor?(head: RolloutHead): CallRules | undefined;
  /** A pause holds calls until the resume, and does not turn them away. */
  holdsCalls?: boolean;
  /** For people. Default: the log. */
  onTrouble?(message: string): void;
  backoff?: Backoff;
  /** The gap between signs of life on a stream that waits for a whole answer. */
  keepAliveMs?: number;
  /** How long a model server may send nothing, and how long a pause may hold a call. */
  silenceMsMax?: number;
}
