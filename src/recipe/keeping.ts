/** What `--keep failed` keeps the work folder of. */
export const isWorthKeeping = ({ state, reward }: { state: string; reward?: number | null }): boolean =>
  state === "failed" || reward === 0;
