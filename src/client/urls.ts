import { ATTEMPT_ID_DEFAULT } from "../schemas/rollout.js";

/** Where one rollout's agent finds the gateway. */
export interface RolloutUrls {
  events: string;
  /** Ends in `/v1`, as OpenAI's clients expect. */
  openai: string;
  /** Anthropic's clients add the `/v1`. */
  anthropic: string;
  /** Google's clients add the `/v1beta`. */
  gemini: string;
  /** The same, for calls to the run's second model. */
  judge: { openai: string; anthropic: string };
}

const attemptOf = (rolloutId: string): string =>
  `${encodeURIComponent(rolloutId)}/attempt/${ATTEMPT_ID_DEFAULT}`;

/** Each model API has its routes below this. */
export const proxyUrl = (gatewayUrl: string, rolloutId: string, mode: "train" | "val" | "judge"): string =>
  `${withoutTrailingSlash(gatewayUrl)}/proxy/rollout/${attemptOf(rolloutId)}/mode/${mode}`;

export function rolloutUrls(gatewayUrl: string, rolloutId: string, isTrain: boolean): RolloutUrls {
  const proxy = proxyUrl(gatewayUrl, rolloutId, isTrain ? "train" : "val");
  const judge = proxyUrl(gatewayUrl, rolloutId, "judge");
  return {
    events: `${withoutTrailingSlash(gatewayUrl)}/api/rollouts/${attemptOf(rolloutId)}/events`,
    openai: `${proxy}/openai/v1`,
    anthropic: `${proxy}/anthropic`,
    gemini: `${proxy}/gemini`,
    judge: { openai: `${judge}/openai/v1`, anthropic: `${judge}/anthropic` },
  };
}

export const withoutTrailingSlash = (url: string): string => url.replace(/\/$/, "");

/** A template tag for paths. Each value becomes exactly one segment. */
export function path(parts: TemplateStringsArray, ...segments: string[]): string {
  return String.raw(parts, ...segments.map(encodeURIComponent));
}
