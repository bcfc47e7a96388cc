import type { IncomingHttpHeaders } from "node:http";

/** Far above any generation. It only keeps a dead server from holding a call for ever. */
export const SILENCE_MS_MAX = 3_600_000;
const RETRY_AFTER_MS_MAX = 600_000;
/** A shorter key, such as `x` or `EMPTY`, is a placeholder, and would be found inside other words. */
const SECRET_LENGTH_MIN = 6;

export const TRIES_MAX = 6;

export interface Backoff {
  firstMs: number;
  longestMs: number;
}

export const BACKOFF_DEFAULT: Backoff = { firstMs: 500, longestMs: 8000 };

export const isEventStream = (headers: IncomingHttpHeaders): boolean =>
  String(headers["content-type"]).startsWith("text/event-stream");

/** A server that refuses a key may quote it. */
export const withoutKey = (text: string, key = ""): string =>
  key.length >= SECRET_LENGTH_MIN ? text.replaceAll(key, "[key]") : text;

/** Joins the endpoint's path and query with those of the agent's request. */
export function upstreamTarget(
  endpoint: string,
  path: string,
  requestUrl = "",
): { origin: string; path: string } {
  const { origin, pathname, search } = new URL(endpoint);
  const whole = `${pathname.replace(/\/$/, "")}/${path}`;
  if (!requestUrl.includes("?")) return { origin, path: whole + search };
  const own = new URLSearchParams(search);
  // What the endpoint says stands, and Gemini's clients may put the rollout's key here.
  const asked = (requestUrl.split("?")[1] ?? "")
    .split("&")
    .filter((pair) => !/^key=/.test(pair) && !own.has(pair.split("=")[0] ?? ""));
  const query = [search.slice(1), ...asked].filter(Boolean).join("&");
  return { origin, path: query ? `${whole}?${query}` : whole };
}

export const isRetryable = (status: number): boolean => [408, 409, 429].includes(status) || status >= 500;

export function backoffMs({ firstMs, longestMs }: Backoff, retries: number): number {
  return Math.min(firstMs * 2 ** retries, longestMs) * (0.75 + Math.random() / 2);
}

/** Retry-After is seconds or a date. OpenAI's servers add milliseconds in a header of their own. */
export function retryAfterMs(headers: IncomingHttpHeaders): number {
  const value = String(headers["retry-after"]);
  const readings = [Number(headers["retry-after-ms"]), Number(value) * 1000, Date.parse(value) - Date.now()];
  return Math.min(readings.find(Number.isFinite) ?? 0, RETRY_AFTER_MS_MAX);
}

export function pickHeaders(headers: IncomingHttpHeaders, names: readonly string[]): Record<string, string> {
  const picked: Record<string, string> = {};
  for (const name of names) if (headers[name] !== undefined) picked[name] = String(headers[name]);
  return picked;
}
