import { join } from "node:path";
import { readReward } from "../../../sandboxes/reward-file.js";
import type { RewardFile } from "../../../scoring/evidence.js";
import type { HarborTask } from "../harbor-task.js";

export type Rewards = Record<string, number>;

export const readVerifiersReward = (folder: string): RewardFile =>
  readReward(join(folder, "reward.json"), "refuse") ?? readReward(join(folder, "reward.txt"), "refuse");

export function rewardsIn(written: RewardFile): Rewards | undefined {
  if (!written || "problem" in written) return undefined;
  return "reward" in written ? { reward: written.reward } : written.rewards;
}

export const meets = (rewards: Rewards, least: Rewards): boolean =>
  Object.entries(least).every(([name, value]) => (rewards[name] ?? -Infinity) >= value);

/** As in Harbor, a step that lacks a reward has 0 of it. */
export function combined(steps: readonly Rewards[], strategy: HarborTask["strategy"]): RewardFile {
  const counted = strategy === "final" ? steps.slice(-1) : steps;
  const names = new Set(
    steps.flatMap(Object.keys).filter((name) => strategy === "mean" || name in (counted[0] ?? {})),
  );
  const mean = (name: string): number =>
    counted.reduce((sum, step) => sum + (step[name] ?? 0), 0) / counted.length;
  if (names.size === 0 || (names.size === 1 && names.has("reward"))) return { reward: mean("reward") };
  return { rewards: Object.fromEntries(Array.from(names, (name) => [name, mean(name)])) };
}
