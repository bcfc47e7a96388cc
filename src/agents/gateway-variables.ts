import { APIS } from "../apis/index.js";
import { proxyUrl, rolloutUrls } from "../client/urls.js";
import type { Rollout } from "../schemas/rollout.js";

/** The official SDKs refuse to start with an empty key, though a gateway may need none. */
const NO_KEY = "none";

/** How one rollout's agent reaches the gateway. */
export interface GatewayAccess {
  url: string;
  key: string;
  /** For its scripts' calls to the judge. A server that is not Reins has none. */
  scriptsKey?: string;
}

/** What Agent Lightning gives every agent. */
export function aglVariables(
  { rollout_id, is_train }: Rollout,
  { url, key }: GatewayAccess,
): Record<string, string> {
  const { events, openai } = rolloutUrls(url, rollout_id, is_train);
  return { AGL_OPENAI_BASE_URL: openai, AGL_EVENT_URL: events, AGL_KEY: key };
}

/** Points the usual model clients at the recording proxy. */
export const modelVariables = (
  { rollout_id, is_train }: Rollout,
  { url, key }: GatewayAccess,
): Record<string, string> =>
  clientVariables(proxyUrl(url, rollout_id, is_train ? "train" : "val"), key, "model");

/** Points a script's model clients at the run's second model, through the proxy. */
export const judgeVariables = (
  { rollout_id }: Rollout,
  { url, key, scriptsKey = key }: GatewayAccess,
): Record<string, string> => clientVariables(proxyUrl(url, rollout_id, "judge"), scriptsKey, "judge");

export const judgeVariableNames = (): string[] => Object.keys(clientVariables("", "", "judge"));

const clientVariables = (url: string, key: string, role: "model" | "judge"): Record<string, string> =>
  Object.assign({}, ...APIS.map((api) => api.variables(url, key || NO_KEY, role)));
