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

export function rolloutUrls(gatewayUrl: string, rolloutId: string, isTrain: boolean): RolloutUrls {
  const base = withoutTrailingSlash(gatewayUrl);
  const attempt = `${encodeURIComponent(rolloutId)}/attempt/${ATTEMPT_ID_DEFAULT}`;
  const modes = `${base}/proxy/rollout/${attempt}/mode`;
  const proxy = `${modes}/${isTrain ? "train" : "val"}`;
  return {
    events: `${base}/api/rollouts/${attempt}/events`,
    openai: `${proxy}/openai/v1`,
    anthropic: `${proxy}/anthropic`,
    gemini: `${proxy}/gemini`,
    judge: { openai: `${modes}/judge/openai/v1`, anthropic: `${modes}/judge/anthropic` },
  };
}

export const withoutTrailingSlash = (url: string): string => url.replace(/\/$/, "");

/** A template tag for paths. Each value becomes exactly one segment. */
export function path(parts: TemplateStringsArray, ...segments: string[]): string {
  return String.raw(parts, ...segments.map(encodeURIComponent));
}
