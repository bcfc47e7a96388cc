import type { RunSummary } from "../src/schemas/summary.js";
import { type Live, useLive } from "./live.js";

export interface Page<Item> {
  items: Item[];
  /** Where the next one starts. */
  cursor: string | null;
  /** However few its items are. */
  isFull?: boolean;
}

interface Filling<Item> {
  /** The last one that was finished, which stays in view while a later one is filled. */
  whole?: Page<Item>;
  growing?: Page<Item>;
}

/**
 * One request searches only for so long. This asks on until the page is full or nothing is left, and then starts
 * again whenever `version` has changed.
 */
export function useFilledPage<Item>(
  subject: string,
  version: string,
  length: number,
  ask: (cursor: string | undefined, wanted: number) => Promise<Page<Item>>,
): Live<Page<Item> & { isSearching: boolean }> {
  const { data, ...rest } = useLive<Filling<Item> & { version: string; wasSlow?: boolean }>(subject, {
    async load(before) {
      const { whole, growing } = before ?? {};
      if (before?.wasSlow && !growing && before.version === version) return before;
      const found = await ask(growing?.cursor ?? undefined, length - (growing?.items.length ?? 0));
      const page = { items: [...(growing?.items ?? []), ...found.items], cursor: found.cursor };
      const isDone = found.isFull || page.cursor === null || page.items.length >= length;
      return {
        ...(isDone ? { whole: page } : { whole, growing: page }),
        version: before && growing ? before.version : version,
        wasSlow: growing !== undefined,
      };
    },
    next: ({ growing }) => (growing ? "now" : "later"),
  });
  const shown = data?.whole ?? data?.growing;
  return { ...rest, data: shown && { ...shown, isSearching: !data?.whole } };
}

/** Changes whenever one of the run's rollouts is queued, starts or ends. */
export const versionOf = (run: RunSummary | null | undefined): string =>
  [run?.status, run?.queuing, run?.running, run?.succeeded, run?.failed, run?.replaced].join();
