// A tool call's id is all that every agent is sure to send back. So it carries whatever the server must get again.
import { randomBytes } from "node:crypto";
import { parseOrUndefined, stringify } from "../../json/raw-json.js";
import { textOf } from "../../json/values.js";
import type { AnsweredCall, Signatures } from "./translated-answer.js";

const PACKED = /^reins_[\da-f]{12}_([\w-]+)$/;

const packId = (id: string, signatures: Signatures | undefined): string =>
  `reins_${randomBytes(6).toString("hex")}_${Buffer.from(stringify({ id, ...signatures })).toString("base64url")}`;

/** The server's own id, so that a template which shows it gives the tokens that were sampled. */
export function unpackId(agentsId: string): { id: string } & Signatures {
  const [, packed] = PACKED.exec(agentsId) ?? [];
  const held = packed ? parseOrUndefined(Buffer.from(packed, "base64url").toString()) : undefined;
  return {
    id: textOf(held?.get("id")) || agentsId,
    extra_content: held?.get("extra_content"),
    reasoning_details: held?.get("reasoning_details"),
  };
}

/** Some servers number each answer's calls from 0, and Claude Code drops a call whose id it has seen. */
export function withAgentsIds(calls: readonly AnsweredCall[], earlierIds: readonly string[]): AnsweredCall[] {
  const taken = new Set(earlierIds);
  return calls.map((call) => {
    const id = call.signatures || taken.has(call.id) ? packId(call.id, call.signatures) : call.id;
    taken.add(id);
    return { ...call, id };
  });
}
