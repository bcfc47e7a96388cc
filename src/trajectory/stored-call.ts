import { callIn } from "../apis/index.js";
import { MODEL_REQUEST, type StoredEvent } from "../schemas/event.js";

export const callOf = ({ data, origin }: Pick<StoredEvent, "data" | "origin">): ReturnType<typeof callIn> =>
  callIn(data, origin.by === "proxy" ? origin.api : undefined);

/** Such as one for a title. The task's reward says nothing of its answer. */
export const isSideCall = ({ origin }: StoredEvent): boolean =>
  origin.by === "proxy" && origin.isSide === true;

/** An answer for the task that the proxy saw the agent's model give in full. */
export function isSampled(stored: StoredEvent): boolean {
  const { event_type, origin } = stored;
  if (event_type !== MODEL_REQUEST || origin.by !== "proxy" || isSideCall(stored)) return false;
  return origin.ending ? origin.ending === "whole" : stored.data.get("status")?.text === '"ok"';
}

const policyVersionOf = (event: StoredEvent): number =>
  (event.origin.by === "proxy" ? event.origin.policyVersion : undefined) ??
  (Number(event.data.get("server", "version")?.text) || 0);

/** Which weights sampled a call. */
export interface CallVersions {
  policy_version: number;
  /** Only if the weights changed while the call was at the server. */
  end_policy_version?: number;
  /** The server aborted its first try for an update. Short answers escape that more often. */
  is_resent?: true;
}

export function versionsOf(event: StoredEvent): CallVersions {
  const { endPolicyVersion, isResent } = event.origin.by === "proxy" ? event.origin : {};
  return {
    policy_version: policyVersionOf(event),
    end_policy_version: endPolicyVersion,
    is_resent: isResent,
  };
}
