// Each call repeats its whole history, so reading every record whole takes time that grows with the square of the
// turns. A record's delta says which start of that history is unchanged, and a reader can then do without it.

import { JsonBytes } from "../json/json-bytes.js";
import { JsonError, JsonScanner, UNLIMITED } from "../json/json-scanner.js";
import type { Rope } from "../json/utf8.js";
import { NEW, type Piece } from "./delta.js";
import { without } from "./rope.js";

interface Paths {
  [member: string]: Paths | "list";
}

/** Where the APIs and the servers keep a history. */
const HISTORIES: Paths = {
  '"request"': { '"messages"': "list", '"input"': "list", '"contents"': "list" },
  '"response"': { '"prompt_token_ids"': "list", '"choices"': { "": { '"prompt_token_ids"': "list" } } },
};

/** Offsets are of bytes in the whole record. */
export interface History {
  path: string;
  start: number;
  /** Of those of its items that were not cut. */
  itemStarts: number[];
}

interface Cut {
  path: string;
  start: number;
  length: number;
}

/** `bytes` is the record less the cuts. */
export function historiesIn(bytes: Buffer, cuts: readonly Cut[] = []): History[] {
  const source = JsonBytes.of(bytes);
  const [found, ends]: [History[], Map<number, number>] = [[], new Map()];
  let cutLength = 0;
  function visit(start: number, end: number, paths: Paths | "list", path: string): void {
    const children: [key: string, start: number, end: number][] = [];
    new JsonScanner(source.part(start, end), UNLIMITED, { ends, offset: start }).document((key, from, to) => {
      children.push([key, start + from, start + to]);
    });
    if (paths !== "list") {
      for (const [key, from, to] of children) if (paths[key]) visit(from, to, paths[key], path + key);
    } else if (source.slice(start, start + 1) === "[") {
      const listStart = start + 1 + cutLength;
      cutLength += cuts.find((cut) => cut.start === listStart)?.length ?? 0;
      found.push({ path, start: listStart, itemStarts: children.map(([, from]) => from + cutLength) });
    }
  }
  visit(0, bytes.length, HISTORIES, "");
  return found;
}

/** Both records without the items that their histories begin with alike. Undefined if there are none. */
export function abridged(
  earlier: Rope,
  earlierHistories: readonly History[],
  later: Rope,
  pieces: readonly Piece[],
): { before: string; now: string; histories: History[] } | undefined {
  const [cutsBefore, cuts]: [Cut[], Cut[]] = [[], []];
  let at = 0;
  for (const { from, length } of pieces) {
    for (const { path, start, itemStarts } of from === NEW ? [] : earlierHistories) {
      const end = from <= start ? itemStarts.findLast((each) => each <= from + length) : undefined;
      if (end === undefined || end === start) continue;
      cutsBefore.push({ path, start, length: end - start });
      cuts.push({ path, start: at + start - from, length: end - start });
    }
    at += length;
  }
  const isInOrder = cutsBefore.every((cut, index) => cut.start > (cutsBefore[index - 1]?.start ?? 0));
  if (cuts.length === 0 || !isInOrder) return undefined;
  const now = without(later, cuts);
  // The same bytes may stand anywhere else too, as in a string. There a cut could leave something that is no JSON.
  try {
    const histories = historiesIn(now, cuts);
    if (!cuts.every((cut) => histories.some(({ path, start }) => path === cut.path && start === cut.start)))
      return undefined;
    return { before: without(earlier, cutsBefore).toString(), now: now.toString(), histories };
  } catch (error) {
    if (error instanceof JsonError) return undefined;
    throw error;
  }
}
