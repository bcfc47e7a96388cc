import { rolloutUrls } from "../client/urls.js";
import type { Rollout } from "../rollout/rollout.js";

/** How one rollout's agent reaches the gateway. */
export interface GatewayAccess {
  url: string;
  key: string;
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
  const { openai, anthropic } = rolloutUrls(url, rollout_id, is_train);
  // The official SDKs refuse to start with an empty key, though a gateway may need none.
  const apiKey = key || "none";
  return {
    OPENAI_BASE_URL: openai,
    OPENAI_API_BASE: openai,
    OPENAI_API_KEY: apiKey,
    ANTHROPIC_BASE_URL: anthropic,
    ANTHROPIC_API_KEY: apiKey,
    ...(process.env.ANTHROPIC_AUTH_TOKEN !== undefined && { ANTHROPIC_AUTH_TOKEN: apiKey }),
  };
}
