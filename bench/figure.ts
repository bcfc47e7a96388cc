/** One result: a ratio between two measurements of the same run, unless it has a unit. */
export interface Measured {
  name: string;
  value: number;
  unit?: string;
  target?: { atLeast: number } | { atMost: number };
  /** The measurements behind the value. */
  detail: string;
}

export type Figure = Measured | { name: string; skipped: string };

/** What each file in `suites/` exports. */
export interface Suite {
  measure(): AsyncIterable<Figure>;
}

export function formatFigure(figure: Figure): string {
  if ("skipped" in figure) return `${figure.name}: skipped, ${figure.skipped}`;
  const { name, value, unit = "x", target, detail } = figure;
  const measured = `${name}: ${Number.isInteger(value) ? value : value.toFixed(2)}${unit} (${detail})`;
  if (!target) return measured;
  const [isMet, bound] =
    "atLeast" in target
      ? [value >= target.atLeast, `at least ${target.atLeast}`]
      : [value <= target.atMost, `at most ${target.atMost}`];
  return `${measured}; target ${bound}${unit}: ${isMet ? "met" : "MISSED"}`;
}

export function median(values: readonly number[]): number {
  return values.toSorted((a, b) => a - b)[values.length >> 1] ?? Number.NaN;
}

/** Alternates the sides, so that a change in the machine's load falls on all of them. Returns their medians. */
export async function sideBySide<Side extends string>(
  rounds: number,
  sides: Record<Side, () => Promise<number>>,
): Promise<Record<Side, number>> {
  const runs = Object.entries<() => Promise<number>>(sides).map(([side, run]) => ({
    side,
    run,
    values: [] as number[],
  }));
  for (let round = 0; round < rounds; round++) {
    for (const { run, values } of runs) values.push(await run());
  }
  return Object.fromEntries(runs.map(({ side, values }) => [side, median(values)])) as Record<Side, number>;
}
