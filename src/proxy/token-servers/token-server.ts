// What Reins needs of a server that takes token ids. Each kind has a file, and a line in `sample.ts`.
import type { RawJson } from "../../json/raw-json.js";

/** Sends JSON to a path below the server's root, and returns its answer. Throws `IdsRefusedError` for a refusal. */
export type Post = (path: string, body: unknown) => Promise<RawJson>;

/** This call cannot be made with ids, so it goes to the server as the chat completion that it is. */
export class IdsRefusedError extends Error {
  override readonly name = "IdsRefusedError";
}

/** A chat request, as the server's own template and tokeniser write it. */
export interface Rendered {
  ids: number[];
  /** Samples after these ids with the request's settings. Returns a chat completion that has all the ids. */
  sample(prompt: readonly number[]): Promise<RawJson>;
}

export interface TokenServer {
  /** Its chat completions have exact ids, so a call that continues nothing needs no other route. */
  chatGivesIds: boolean;
  /** What the request holds that cannot be sent with ids, if anything. */
  obstacleIn(request: RawJson): string | undefined;
  render(post: Post, request: RawJson): Promise<Rendered>;
}

export function idsIn(list: RawJson | undefined, what: string): number[] {
  const ids = list?.value();
  if (Array.isArray(ids) && ids.length > 0 && ids.every((id) => id === id >>> 0)) return ids;
  throw new IdsRefusedError(`it gave no ids for ${what}`);
}

export const startsWith = (ids: readonly number[], start: readonly number[]): boolean =>
  start.length <= ids.length && start.every((id, at) => id === ids[at]);

export const isSame = (ids: readonly number[], others: readonly number[]): boolean =>
  ids.length === others.length && startsWith(ids, others);
