import { crc32 } from "node:zlib";
import type { CallEvidence } from "./calls.js";

/** A call that continues a sample further back than this is counted as starting a sequence. */
const RECENT_MAX = 16;

/** A call's token ids, each list in digits with commas between the ids. */
export interface SampledIds {
  prompt: Buffer;
  answers: readonly string[];
  /** Its request held an earlier answer. */
  hasHistory: boolean;
}

/** Of ids with a comma after each. A checksum is enough for a count, and exports compare the ids themselves. */
type Digest = readonly [length: number, digest: number];

/** Where a sample's prompt and its answer end, and whether a later call has gone on from it, or tried to. */
type Sample = readonly [prompt: Digest, whole: Digest, fate: "open" | "continued" | "broken"];

export interface Merging {
  merging: CallEvidence["merging"];
  /** The latest first. */
  recent: readonly Sample[];
}

/**
 * Counts how a call merges as it is recorded, so that a summary need not read a run's every token. It keeps only
 * digests of where the sequences end.
 */
export function withSamples(
  { merging, recent }: Merging,
  { prompt, answers, hasHistory }: SampledIds,
): Merging {
  // Its last comma is summed apart, since appending that would copy the whole prompt.
  const promptLength = prompt.length + 1;
  const lengths = new Set([promptLength, ...recent.flatMap(([[asked], [whole]]) => [asked, whole])]);
  const starts = new Map<number, number>();
  let [read, sum] = [0, 0];
  for (const length of [...lengths].filter((each) => each <= promptLength).sort((a, b) => a - b)) {
    sum = crc32(prompt.subarray(read, length), sum);
    if (length === promptLength) sum = crc32(",", sum);
    starts.set(length, sum);
    read = length;
  }
  const isStart = ([length, digest]: Digest): boolean => starts.get(length) === digest;
  const longestFirst = recent.toSorted(([, [a]], [, [b]]) => b - a);
  const parent = longestFirst.find(([, whole]) => isStart(whole));
  const isMerged = parent !== undefined && parent[2] !== "continued";
  const asked: Digest = [promptLength, sum];
  // One that is only asked again has broken nothing.
  const isBreak = !isMerged && !recent.some(([[, digest]]) => digest === asked[1]);
  const broken = isBreak
    ? longestFirst.find(
        ([start, , fate]) => fate === "open" && isStart(start) && start[0] >= (parent?.[1][0] ?? 0),
      )
    : undefined;

  const added = answers.map(
    (answer): Sample => [asked, [promptLength + answer.length + 1, crc32(`${answer},`, sum)], "open"],
  );
  const earlier = recent.map(
    (each): Sample => [
      each[0],
      each[1],
      each === parent ? "continued" : each === broken ? "broken" : each[2],
    ],
  );
  // Of two that are the same, only the later can be continued.
  const kept = [
    ...added.reverse(),
    ...earlier.filter(([, [, digest]]) => !added.some(([, whole]) => whole[1] === digest)),
  ];
  // What has been continued is forgotten first, so that a long side conversation does not push the main one out.
  while (kept.length > RECENT_MAX)
    kept.splice(
      kept.findLastIndex(([, , fate]) => fate !== "open"),
      1,
    );
  return {
    merging: {
      samples: merging.samples + answers.length,
      merged: merging.merged + Number(isMerged),
      broke_in_answer: merging.broke_in_answer + Number(broken !== undefined),
      broke_in_history:
        merging.broke_in_history + Number(isBreak && !broken && hasHistory && recent.length > 0),
    },
    recent: kept,
  };
}
