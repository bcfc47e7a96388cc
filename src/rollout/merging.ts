import { createHash } from "node:crypto";
import type { CallEvidence } from "./calls.js";

/** How many sequences of a rollout can be under way at once, and still be counted as merging. */
const OPEN_MAX = 16;

/** A call's token ids, each list as text with a comma after every id. */
export interface SampledIds {
  prompt: string;
  answers: readonly string[];
  /** Its request held an earlier answer. */
  hasHistory: boolean;
}

type Digest = readonly [length: number, digest: string];

/** The end of a sequence that a later call may continue. */
export type OpenSequence = readonly [prompt: Digest, whole: Digest];

export interface Merging {
  merging: CallEvidence["merging"];
  /** The latest first. */
  open: readonly OpenSequence[];
}

/**
 * Counts how a call merges as it is recorded, so that a summary need not read a run's every token. It keeps only
 * digests of where the sequences end.
 */
export function withSamples(
  { merging, open }: Merging,
  { prompt, answers, hasHistory }: SampledIds,
): Merging {
  const hash = createHash("sha1");
  const digestWith = (more: string): string =>
    hash.copy().update(more, "latin1").digest("base64").slice(0, 12);
  const starts = new Map<number, string>();
  let read = 0;
  for (const length of [...new Set([prompt.length, ...open.flat().map(([each]) => each)])].sort(
    (a, b) => a - b,
  )) {
    if (length > prompt.length) break;
    hash.update(prompt.slice(read, length), "latin1");
    starts.set(length, digestWith(""));
    read = length;
  }
  const isStart = ([length, digest]: Digest): boolean => starts.get(length) === digest;
  const longestFirst = open.toSorted(([, [a]], [, [b]]) => b - a);
  const continued = longestFirst.find(([, whole]) => isStart(whole));
  const sameStart = continued ? undefined : longestFirst.find(([asked]) => isStart(asked));
  // One that is only asked again has broken nothing.
  const broken = sameStart && sameStart[0][0] < prompt.length ? sameStart : undefined;
  const asked: Digest = [prompt.length, starts.get(prompt.length) ?? ""];
  const opened = answers.map(
    (answer): OpenSequence => [asked, [prompt.length + answer.length, digestWith(answer)]],
  );
  return {
    merging: {
      samples: merging.samples + answers.length,
      merged: merging.merged + Number(continued !== undefined),
      broke_in_answer: merging.broke_in_answer + Number(broken !== undefined),
      broke_in_history:
        merging.broke_in_history + Number(!continued && !sameStart && hasHistory && open.length > 0),
    },
    open: [...opened, ...open.filter((each) => each !== continued && each !== broken)].slice(0, OPEN_MAX),
  };
}
