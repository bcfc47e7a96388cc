// Which messages of a request an earlier history already held, although the agent may have edited, cleared, dropped
// or compacted them. Answers are the landmarks, since agents seldom change those.
import type { Message } from "../schemas/steps.js";

/** A shorter answer, such as "Yes", can stand in two histories that have nothing else in common. */
const DISTINCTIVE_LENGTH_MIN = 20;

export interface HashedMessage {
  message: Message;
  meaning: string;
}

export interface Alignment<Entry> {
  /** For each message of the request that is not new, the history's own or the one whose place it takes. */
  known: (Entry | undefined)[];
  /** How many are unchanged, besides tools' results, which are all alike once they are cleared. */
  matches: number;
  /** The length of their common start. */
  shared: number;
  isToItsEnd: boolean;
}

const isAnswer = (said: HashedMessage | undefined): boolean => said?.message.role === "assistant";
const isResult = ({ message }: HashedMessage): boolean => message.role === "tool";

export function align<Entry extends HashedMessage>(
  request: readonly HashedMessage[],
  history: readonly Entry[],
): Alignment<Entry> {
  const differsAt = history.findIndex(({ meaning }, at) => meaning !== request[at]?.meaning);
  const shared = differsAt < 0 ? history.length : differsAt;
  const known: (Entry | undefined)[] = history.slice(0, shared);
  let [at, place] = [shared, shared];
  if (shared < history.length && shared < request.length) {
    const places = new Map(history.map(({ meaning }, index) => [meaning, index]));
    const landmark = lastKnownAnswer(request, shared, places);
    if (landmark && fillBefore(known, request, history, landmark, places)) [at, place] = landmark;
    else known.length = shared;
    // What follows is known only in the history's own order. The last message is the question, so it must be next.
    for (; at < request.length; at++) {
      const meaning = request[at]?.meaning ?? "";
      const isNext = history[place]?.meaning === meaning;
      const found = isNext ? place : at < request.length - 1 ? (places.get(meaning) ?? -1) : -1;
      if (found >= place && (isNext || !isAnswer(request[at])))
        [known[at], place] = [history[found], found + 1];
    }
  }
  const matches = request.filter(
    (said, index) => !isResult(said) && known[index]?.meaning === said.meaning,
  ).length;
  return { known, matches, shared, isToItsEnd: place === history.length };
}

function lastKnownAnswer(
  request: readonly HashedMessage[],
  shared: number,
  places: ReadonlyMap<string, number>,
): [at: number, place: number] | undefined {
  const at = request.findLastIndex((said) => isAnswer(said) && places.has(said.meaning));
  return at < shared ? undefined : [at, places.get(request[at]?.meaning ?? "") ?? 0];
}

/** Fills in what lies before the landmark. False if too little of that is the history's. */
function fillBefore<Entry extends HashedMessage>(
  known: (Entry | undefined)[],
  request: readonly HashedMessage[],
  history: readonly Entry[],
  [landmark, place]: [number, number],
  places: ReadonlyMap<string, number>,
): boolean {
  const shared = known.length;
  const entryAt = (at: number): Entry | undefined => history[at + place - landmark];
  const before = request.slice(0, landmark + 1).filter((said) => !isResult(said));
  const same = before.filter(({ meaning }) => places.has(meaning)).length;
  const { text, tool_calls } = (request[landmark] as HashedMessage).message;
  const isDistinctive = tool_calls.length > 0 || text.length >= DISTINCTIVE_LENGTH_MIN;
  if (!isDistinctive && (same < 2 || same <= before.length / 2)) return false;

  // Messages were edited in their places if the two run in step back to another answer, or to their very start.
  let inStepFrom = landmark;
  let at = landmark;
  for (; at >= 0 && entryAt(at)?.message.role === request[at]?.message.role; at--)
    if (isAnswer(request[at]) && entryAt(at)?.meaning === request[at]?.meaning) inStepFrom = at;
  if (at < 0 && place === landmark) inStepFrom = request.findIndex(isAnswer);

  for (at = shared; at <= landmark; at++) {
    const said = request[at] as HashedMessage;
    const isOld = isResult(said) || said.message.tool_calls.length > 0;
    known[at] =
      at >= inStepFrom
        ? entryAt(at)
        : (history[places.get(said.meaning) ?? -1] ?? (isOld ? history[place] : undefined));
  }
  return true;
}
