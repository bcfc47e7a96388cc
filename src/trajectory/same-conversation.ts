// Calls that share a mark belong to one conversation. The verdict and the exports both go by this.
import { hash } from "node:crypto";
import type { Api } from "../apis/api.js";
import { isInstruction, messagesOf, type NeutralRequest, type Opening, openingOf } from "../apis/neutral.js";
import type { RawJson } from "../json/raw-json.js";
import { meaningOf } from "./meaning.js";

/** Enough to tell two questions of one length apart, without another copy of a huge one. */
const QUESTION_LENGTH_MAX = 1024 * 1024;

const markOf = (...texts: string[]): string => hash("sha1", texts.join("\0"), "base64").slice(0, 12);

/**
 * A request is marked by its instructions and first question; by that question and its first answer, which outlast
 * instructions that hold the time; by its instructions and tools, which outlast a compaction; and by the history that
 * the server keeps for it.
 */
export function requestMarksOf(request: NeutralRequest, { messages, answer }: Opening): string[] {
  const askedAt = messages.findIndex((message) => !isInstruction(message));
  const told = messages
    .slice(0, askedAt < 0 ? undefined : askedAt)
    .map(({ text }) => text)
    .join("\0");
  const text = messages[askedAt]?.text ?? "";
  const question = `${text.length} ${text.slice(0, QUESTION_LENGTH_MAX)}`;
  const tools = told ? request.tools().map(({ name }) => name) : [];
  const marks = [markOf(told, question)];
  if (answer) marks.push(markOf(question, meaningOf(answer)));
  if (tools.length > 0) marks.push(markOf(told, "", tools.join()));
  if (request.storedAs) marks.push(markOf("stored", request.storedAs));
  return marks;
}

/** Those of a call's request, and the one by which a later request names its answer, if the server keeps that. */
export function callMarksOf(marks: readonly string[], api: Api, response: RawJson): readonly string[] {
  const stored = api.storedAs?.(response);
  return stored ? [...marks, markOf("stored", stored)] : marks;
}

export interface ConversationSize {
  /** The numbers of items in its requests. A request that is sent again is no further turn. */
  readonly turns: Set<number>;
  answersLength: number;
}

/** Sorts a rollout's answered calls into conversations, and says which is the main one. */
export class Conversations {
  readonly #byMark = new Map<string, ConversationSize>();

  /** Returns the call's conversation. */
  add({ api, request, response }: { api: Api; request: RawJson; response: RawJson }): ConversationSize {
    const neutral = api.read(request);
    const { messages, answer } = openingOf(neutral);
    const answers = [...messagesOf(api.choicesOf(response).flat())];
    const marks = callMarksOf(
      requestMarksOf(neutral, { messages, answer: answer ?? answers[0] }),
      api,
      response,
    );
    const known = marks.map((mark) => this.#byMark.get(mark)).find(Boolean);
    const conversation = known ?? { turns: new Set(), answersLength: 0 };
    for (const mark of marks) this.#byMark.set(mark, conversation);
    conversation.turns.add(neutral.storedAs ? -conversation.turns.size : [...neutral.items()].length);
    conversation.answersLength += JSON.stringify(answers).length;
    return conversation;
  }
}

/**
 * Sorts the main conversation first. That has the most turns, and then the longest answers. The size of a prompt says
 * nothing, since one for a title can be the largest.
 */
export const mainFirst = (a: ConversationSize, b: ConversationSize): number =>
  b.turns.size - a.turns.size || b.answersLength - a.answersLength;
