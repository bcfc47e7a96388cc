import { type RolloutUrls, rolloutUrls } from "../client/urls.js";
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
export function modelVariables(
  { rollout_id, is_train }: Rollout,
  { url, key }: GatewayAccess,
): Record<string, string> {
  const urls = rolloutUrls(url, rollout_id, is_train);
  return {
    ...clientVariables(urls, key),
    GOOGLE_GEMINI_BASE_URL: urls.gemini,
    GEMINI_API_KEY: key || NO_KEY,
  };
}

/** Points a script's model clients at the run's second model, through the proxy. */
export function judgeVariables(
  { rollout_id, is_train }: Rollout,
  { url, key, scriptsKey = key }: GatewayAccess,
): Record<string, string> {
  return clientVariables(rolloutUrls(url, rollout_id, is_train).judge, scriptsKey);
}

function clientVariables({ openai, anthropic }: RolloutUrls["judge"], key: string): Record<string, string> {
  const apiKey = key || NO_KEY;
  return {
    OPENAI_BASE_URL: openai,
    OPENAI_API_BASE: openai,
    OPENAI_API_KEY: apiKey,
    ANTHROPIC_BASE_URL: anthropic,
    ANTHROPIC_API_KEY: apiKey,
    ...(process.env.ANTHROPIC_AUTH_TOKEN !== undefined && { ANTHROPIC_AUTH_TOKEN: apiKey }),
  };
}
