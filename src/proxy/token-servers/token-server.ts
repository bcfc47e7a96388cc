// What Reins needs of a server that takes token ids. Each kind has a file, and a line in `sample.ts`.
import { RawJson } from "../../json/raw-json.js";
import { joined, ropeOf } from "../../json/utf8.js";
import { TokenIds } from "./token-ids.js";

/** Sends JSON to a path below the server's root, and returns its answer. Throws `IdsRefusedError` for a refusal. */
export type Post = (path: string, body: RawJson) => Promise<RawJson>;

/** This call cannot be made with ids, so it goes to the server as the chat completion that it is. */
export class IdsRefusedError extends Error {
  override readonly name = "IdsRefusedError";
}

/** A chat request, as the server's own template and tokeniser write it. */
export interface Rendered {
  ids: TokenIds;
  /** Samples after these ids with the request's settings. Returns a chat completion that has all the ids. */
  sample(prompt: TokenIds): Promise<RawJson>;
}

export interface TokenServer {
  /** Its chat completions have exact ids, so a call that continues nothing needs no other route. */
  chatGivesIds: boolean;
  /** What the request holds that cannot be sent with ids, if anything. */
  obstacleIn(request: RawJson): string | undefined;
  render(post: Post, request: RawJson): Promise<Rendered>;
}

export function idsIn(list: RawJson | undefined, what: string): TokenIds {
  const ids = list && TokenIds.in(list);
  if (ids) return ids;
  throw new IdsRefusedError(`it gave no ids for ${what}`);
}

/** As `base.with(members)`, but a conversation or a prompt among the members is not decoded. */
export const objectOf = (members: Record<string, unknown>, base = RawJson.of({})): RawJson =>
  RawJson.ofBytes(joined(base.bytesWith(members)));

/** A list of values that are not decoded. */
export const listOf = (items: readonly RawJson[]): RawJson =>
  RawJson.ofBytes(joined(ropeOf(["[", ...items.flatMap((item, at) => [at ? "," : "", item.bytes()]), "]"])));
