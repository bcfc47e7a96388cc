import type { Message } from "../schemas/steps.js";
import { type Alignment, align, type HashedMessage } from "./alignment.js";
import { meaningOf } from "./meaning.js";

/** How many threads a request is compared with, besides the longest. */
const RECENT_MAX = 64;

interface Entry extends HashedMessage {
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
  place(call: number, request: readonly HashedMessage[], storedAs: string): ThreadPosition {
    const stored = storedAs ? this.all.findLast(({ responseId }) => responseId === storedAs) : undefined;
    if (stored) {
      const fresh = request.filter(
        ({ message, meaning }) =>
          message.role !== "system" || !stored.entries.some((entry) => entry.meaning === meaning),
      );
      const entries = [
        ...stored.entries,
        ...fresh.map(({ message, meaning }) => entryOf(message, call, meaning)),
      ];
      return placed(entries, call, stored, stored.entries.length, true);
    }
    const candidates = new Set([...this.all.slice(-RECENT_MAX).reverse(), this.#longest]);
    let best: Alignment<Entry> & { thread?: Thread } = {
      known: [],
      matches: 0,
      shared: 0,
      isToItsEnd: false,
    };
    for (const thread of candidates) {
      const found = thread && align(request, thread.entries);
      if (found && found.matches > 0 && isCloser(found, best)) best = { ...found, thread };
    }
    // An edited message keeps the call that first held it, and so is not shown again.
    const entries = request.map(({ message, meaning }, at) => {
      const known = best.known[at];
      return known?.meaning === meaning ? known : entryOf(message, known?.call ?? call, meaning);
    });
    return placed(entries, call, best.thread, best.known.filter(Boolean).length, best.isToItsEnd);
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

const isCloser = (a: Alignment<Entry>, b: Alignment<Entry>): boolean =>
  (a.matches - b.matches || a.shared - b.shared || Number(a.isToItsEnd) - Number(b.isToItsEnd)) > 0;
