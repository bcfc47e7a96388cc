import { readFileSync, statSync } from "node:fs";

const REWARD_BYTES_MAX = 1024;
const DECIMAL = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;

/** Null if nothing was written. Throws if what was written is not one finite number. */
export function readReward(file: string): number | null {
  const stats = statSync(file, { throwIfNoEntry: false });
  if (!stats) return null;
  // Reading a named pipe would never end.
  const isReadable = stats.isFile() && stats.size <= REWARD_BYTES_MAX;
  if (!isReadable) throw new Error("its reward file is not a small file of text");
  const text = readFileSync(file, "utf8").trim();
  if (text === "") return null;
  if (DECIMAL.test(text) && Number.isFinite(Number(text))) return Number(text);
  throw new Error(
    `its reward file holds ${JSON.stringify(text.slice(0, 40))}, which is not a number such as 0.5`,
  );
}
