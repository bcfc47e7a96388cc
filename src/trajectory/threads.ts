import type { Message } from "../schemas/steps.js";
import { meaningOf } from "./meaning.js";

/** How many threads a request is compared with, besides the longest. */
const RECENT_MAX = 64;

interface Entry {
  message: Message;
  meaning: string;
  /** The number of the call that first held it. */
  call: number;
}

/** A history as its latest call left it. */
export interface Thread {
  entries: Entry[];
  /** Its last entry is an answer, and not a request that failed. */
  isAnswered: boolean;
  /** The call that last added to it. */
  call: number;
  responseId?: string;
  /** If it is not answered, the thread that it would have taken over. */
  basis?: Thread;
}

/** How a request stands to the calls before it. */
export interface ThreadPosition {
  entries: Entry[];
  /** The messages that no earlier call held. */
  added: Message[];
  /** The call in whose history it goes on, and how many messages it takes from there. */
  follows: { call: number; messages: number } | undefined;
  /** The thread that it takes over. */
  continued: Thread | undefined;
}

/** A copy, because a slice of a call's text would keep all of that text in memory. */
const entryOf = (message: Message, call: number, meaning = meaningOf(message)): Entry => ({
  message: structuredClone(message),
  meaning,
  call,
});

/** The histories of one rollout: its main conversation, side calls, subagents and branches. */
export class Threads {
  /** The one that was added to last comes last. */
  readonly all: Thread[] = [];
  #longest: Thread | undefined;

  /** `storedAs` names a response whose history the server keeps. */
  place(call: number, messages: readonly Message[], storedAs: string): ThreadPosition {
    const stored = storedAs ? this.all.findLast(({ responseId }) => responseId === storedAs) : undefined;
    const meanings = messages.map(meaningOf);
    if (stored) {
      const fresh = messages.filter(
        ({ role }, at) =>
          role !== "system" || !stored.entries.some(({ meaning }) => meaning === meanings[at]),
      );
      const entries = [...stored.entries, ...fresh.map((message) => entryOf(message, call))];
      return placed(entries, call, stored, stored.entries.length, true);
    }
    const candidates = [...(this.#longest ? [this.#longest] : []), ...this.all.slice(-RECENT_MAX)].reverse();
    let best: { thread?: Thread; known: (Entry | undefined)[]; count: number } = { known: [], count: 0 };
    for (const thread of candidates) {
      const shared = sharedStart(meanings, thread);
      const known = (shared.length < thread.entries.length && rewritten(meanings, thread)) || shared;
      const count = known.filter(Boolean).length;
      if (count > best.count) best = { thread, known, count };
    }
    const entries = messages.map((message, at) => best.known[at] ?? entryOf(message, call, meanings[at]));
    const { thread, known, count } = best;
    return placed(entries, call, thread, count, known.at(-1) === thread?.entries.at(-1));
  }

  /** Each choice starts a thread of its own. With none, the call failed, and what it stood on is kept beside it. */
  extend(
    { entries, continued }: ThreadPosition,
    call: number,
    choices: readonly Message[][],
    responseId: string,
  ): void {
    const basis = continued?.isAnswered ? continued : continued?.basis;
    if (continued && !continued.isAnswered) this.#remove(continued);
    if (choices.length === 0) this.#add({ entries, isAnswered: false, call, basis });
    else if (basis) this.#remove(basis);
    for (const choice of choices.toReversed()) {
      const answered = [...entries, ...choice.map((message) => entryOf(message, call))];
      this.#add({ entries: answered, isAnswered: true, call, responseId: structuredClone(responseId) });
    }
  }

  #add(thread: Thread): void {
    this.all.push(thread);
    if (thread.entries.length >= (this.#longest?.entries.length ?? 0)) this.#longest = thread;
  }

  #remove(thread: Thread): void {
    const at = this.all.lastIndexOf(thread);
    if (at >= 0) this.all.splice(at, 1);
    if (thread === this.#longest) this.#longest = undefined;
  }
}

function placed(
  entries: Entry[],
  call: number,
  thread: Thread | undefined,
  count: number,
  isToItsEnd: boolean,
): ThreadPosition {
  const last = entries.findLast((entry) => entry.call !== call);
  return {
    entries,
    added: entries.filter((entry) => entry.call === call).map(({ message }) => message),
    follows: thread && last && { call: isToItsEnd ? thread.call : last.call, messages: count },
    continued: isToItsEnd ? thread : undefined,
  };
}

function sharedStart(meanings: readonly string[], { entries }: Thread): Entry[] {
  const differsAt = entries.findIndex(({ meaning }, at) => meaning !== meanings[at]);
  return differsAt < 0 ? entries : entries.slice(0, differsAt);
}

/**
 * For a history that its agent has edited, as by putting the time in its instructions or by dropping old turns:
 * the thread's entry for each message that is still the same. Undefined unless it has the thread's last, and most
 * of what comes before that is the thread's too.
 */
function rewritten(meanings: readonly string[], { entries }: Thread): (Entry | undefined)[] | undefined {
  const end = meanings.lastIndexOf(entries.at(-1)?.meaning ?? "");
  if (end < 0) return undefined;
  const places = new Map<string, number[]>();
  for (const [at, { meaning }] of entries.entries())
    places.get(meaning)?.push(at) ?? places.set(meaning, [at]);
  const known: (Entry | undefined)[] = Array(end + 1).fill(undefined);
  let [before, count] = [entries.length, 0];
  for (let at = end; at >= 0; at--) {
    const left = places.get(meanings[at] ?? "") ?? [];
    while ((left.at(-1) ?? -1) >= before) left.pop();
    const place = left.pop();
    if (place === undefined) continue;
    [known[at], before] = [entries[place], place];
    count++;
  }
  return count >= 2 && count > (end + 1) / 2 ? known : undefined;
}
