// A call that got no whole answer must be made good by a later one in the same conversation.
import { isModelFault, type LastCall } from "./calls.js";

const OPEN_FAILURES_MAX = 32;

/** One call's place among a rollout's others. */
export interface PlacedCall {
  isJudge: boolean;
  /** Calls that share any of these belong to one conversation. Null if its conversation is not known. */
  marks: readonly string[] | null;
  last: LastCall;
  startedAtMs: number;
}

export interface OpenFailure extends Omit<PlacedCall, "startedAtMs"> {
  /** Only a call that began at this time or later can make it good. */
  sinceMs: number;
}

export const sharesMark = (some: readonly string[], others: readonly string[]): boolean =>
  some.some((mark) => others.includes(mark));

const isSameConversation = (
  failure: OpenFailure,
  { isJudge, marks }: Omit<PlacedCall, "startedAtMs">,
): boolean =>
  failure.marks === null || (failure.isJudge === isJudge && sharesMark(failure.marks, marks ?? []));

export const withoutMadeGood = (failures: readonly OpenFailure[], answered: PlacedCall): OpenFailure[] =>
  failures.filter(
    (failure) => !isSameConversation(failure, answered) || answered.startedAtMs < failure.sinceMs,
  );

/** Keeps one failure of each kind for a conversation, so that an agent which retries cannot fill the list. */
export function withFailure(failures: readonly OpenFailure[], failure: OpenFailure): OpenFailure[] {
  const isFault = isModelFault(failure.last.ending);
  const earlier = failures.find(
    (other) =>
      (other.marks === null) === (failure.marks === null) &&
      isSameConversation(other, failure) &&
      isModelFault(other.last.ending) === isFault,
  );
  // A client that gives up on a silent server and asks again has met one long silence.
  const silent_ms = failure.last.silent_ms + (earlier?.last.silent_ms ?? 0);
  const all = [
    ...failures.filter((other) => other !== earlier),
    { ...failure, last: { ...failure.last, silent_ms } },
  ];
  if (all.length <= OPEN_FAILURES_MAX) return all;
  const abandoned = all.find(({ last }) => !isModelFault(last.ending));
  if (abandoned) return all.filter((other) => other !== abandoned);
  // One is forgotten, so another loses its marks, and can never be made good.
  return all.slice(1).map((other, index) => (index === 0 ? { ...other, marks: [] } : other));
}

/** After a control call: the silence that this call met was the server's fault, or else no failure at all. */
export function withSilenceJudged(
  failures: readonly OpenFailure[],
  call: PlacedCall,
  isAnswered: boolean,
): OpenFailure[] {
  return failures.flatMap((failure): OpenFailure[] => {
    const isJudged = failure.last.ending === "abandoned" && isSameConversation(failure, call);
    if (!isJudged || (isAnswered && failure.sinceMs > call.startedAtMs)) return [failure];
    return isAnswered ? [] : [{ ...failure, last: { ...failure.last, ending: "model_stalled" } }];
  });
}

/** The first that was the model's fault, or else the longest silence. */
export function worstOf(failures: readonly OpenFailure[], isJudge: boolean): LastCall | null {
  const calls = failures.filter((failure) => failure.isJudge === isJudge).map(({ last }) => last);
  const fault = calls.find(({ ending }) => isModelFault(ending));
  return fault ?? calls.sort((a, b) => b.silent_ms - a.silent_ms)[0] ?? null;
}
