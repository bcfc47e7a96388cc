import { saved, savedAnswer } from "./saved.js";

const KEY_ITEM = "reins key";
const WANTED_ITEM = "reins wanted page";
const ANSWER_MS_MAX = 10_000;

/** `status` is null if no answer came. */
export class ApiError extends Error {
  constructor(
    message: string,
    readonly status: number | null,
  ) {
    super(message);
  }
}

/** Kept for this tab alone, and sent as a header: never in a request's URL, and never as a cookie that another site could use. */
export const storedKey = (): string | null => sessionStorage.getItem(KEY_ITEM);

export function storeKey(key: string | null): void {
  if (key === null) sessionStorage.removeItem(KEY_ITEM);
  else sessionStorage.setItem(KEY_ITEM, key);
}

/** While the form for signing in stands in its place. The link that signs in may be opened in another tab. */
export function rememberWanted(hash: string | null): void {
  if (hash === null) localStorage.removeItem(WANTED_ITEM);
  else if (hash.startsWith("#/")) localStorage.setItem(WANTED_ITEM, hash);
}

/** `reins view` prints a link with its key in the fragment, which no request carries. It is taken out at once. */
export function signInFromLink(): void {
  const key = /^#key=([\w-]+)$/.exec(location.hash)?.[1];
  if (key === undefined) return;
  storeKey(key);
  history.replaceState(null, "", location.pathname + (localStorage.getItem(WANTED_ITEM) ?? ""));
  rememberWanted(null);
}

export type Query = Record<string, string | number | null | undefined>;

/** Zeros have no reason, and may have printed nothing. */
const MAY_BE_EMPTY = ["reason", "pattern"];

export function withQuery(path: string, query: Query): string {
  const given = Object.entries(query).flatMap(([name, value]) =>
    value == null || (value === "" && !MAY_BE_EMPTY.includes(name)) ? [] : [[name, String(value)]],
  );
  return given.length > 0 ? `${path}?${new URLSearchParams(given)}` : path;
}

/** Relative, so that the page also works behind a proxy that adds a prefix. */
async function ask<Answer>(path: string, init: RequestInit): Promise<Answer> {
  if (saved) {
    const answer = savedAnswer(path);
    if (!answer) throw new ApiError("That is not in this saved page.", 404);
    return answer as Answer;
  }
  const key = storedKey();
  let response: Response;
  let answer: { detail?: unknown };
  try {
    response = await fetch(`api/reins/${path}`, {
      ...init,
      headers: key ? { authorization: `Bearer ${key}` } : {},
    });
    answer = await response.json();
  } catch {
    throw new ApiError("Reins is not answering.", null);
  }
  if (response.ok) return answer as Answer;
  throw new ApiError(
    typeof answer.detail === "string" ? answer.detail : "That address is not valid.",
    response.status,
  );
}

export const get = <Answer>(path: string, query: Query = {}, waitMs = ANSWER_MS_MAX): Promise<Answer> =>
  ask(withQuery(path, query), { signal: Number.isFinite(waitMs) ? AbortSignal.timeout(waitMs) : null });

export const post = <Answer>(path: string, body: object = {}): Promise<Answer> =>
  ask(path, { method: "POST", body: JSON.stringify(body) });

export const rolloutPath = (id: string): string => `rollouts/${encodeURIComponent(id)}`;
export const sessionPath = (id: string): string => `sessions/${encodeURIComponent(id)}`;
