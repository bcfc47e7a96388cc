// Calls that share a mark belong to one conversation. The verdict and the exports both go by this.

import { hash } from "node:crypto";
import type { Api } from "../apis/api.js";
import { isInstruction, messagesOf, type NeutralRequest, type Opening, openingOf } from "../apis/neutral.js";
import type { RawJson } from "../json/raw-json.js";
import type { StoredEvent } from "../schemas/event.js";
import { grownCall } from "./growth.js";
import { meaningOf } from "./meaning.js";
import { callOf } from "./stored-call.js";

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
  /** The numbers of messages in its requests. A request that is sent again is no further turn. */
  readonly turns: Set<number>;
  answersLength: number;
}

/** Sorts a rollout's answered calls into conversations, and says which is the main one. */
export class Conversations {
  readonly #byMark = new Map<string, ConversationSize>();

  /** By each call's `seq`. */
  readonly #calls = new Map<number, { conversation: ConversationSize; messages: number }>();

  /** Returns the call's conversation. */
  add(event: StoredEvent): ConversationSize {
    const grown = grownCall(event);
    const earlier = grown && this.#calls.get(grown.after);
    const { api, request, response } = grown && earlier ? grown.call : callOf(event);
    const neutral = api.read(request);
    const answers = [...messagesOf(api.choicesOf(response).flat())];
    const { messages: opening, answer = answers[0] } = openingOf(neutral);
    const marks = callMarksOf(
      earlier ? [] : requestMarksOf(neutral, { messages: opening, answer }),
      api,
      response,
    );
    const known = earlier?.conversation ?? marks.map((mark) => this.#byMark.get(mark)).find(Boolean);
    const conversation = known ?? { turns: new Set(), answersLength: 0 };
    for (const mark of marks) this.#byMark.set(mark, conversation);
    const messages =
      grown && earlier ? earlier.messages + grown.added.length : [...messagesOf(neutral.items())].length;
    conversation.turns.add(neutral.storedAs ? -conversation.turns.size : messages);
    conversation.answersLength += JSON.stringify(answers).length;
    this.#calls.set(event.seq, { conversation, messages });
    return conversation;
  }
}

/**
 * Sorts the main conversation first. That has the most turns, and then the longest answers. The size of a prompt says
 * nothing, since one for a title can be the largest.
 */
export const mainFirst = (a: ConversationSize, b: ConversationSize): number =>
  b.turns.size - a.turns.size || b.answersLength - a.answersLength;
