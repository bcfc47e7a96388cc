// How figures are written, by the commands and the dashboard alike.
import type { Cost, Score } from "../schemas/summary.js";

/** `12,345`. The first `toLocaleString` would take longer than a short run's rollouts do. */
export const formatCount = (count: number): string =>
  String(count).replace(/\B(?<!\.\d*)(?=(\d{3})+\b)/g, ",");

export const counted = (count: number, noun: string, plural = `${noun}s`): string =>
  `${formatCount(count)} ${count === 1 ? noun : plural}`;

/** `850ms`, `12.3s`, `4m 05s`, `2h 07m` or `7d`. */
export function formatDuration(ms: number): string {
  if (ms < 1000) return `${Math.round(ms)}ms`;
  if (ms < 59_950) return `${(ms / 1000).toFixed(1)}s`;
  if (ms >= 2 * 86_400_000) return `${Math.round(ms / 86_400_000)}d`;
  const seconds = Math.round(ms / 1000);
  const [amount, large, small] = seconds < 3600 ? [seconds, "m", "s"] : [Math.round(seconds / 60), "h", "m"];
  return `${Math.floor(amount / 60)}${large} ${String(amount % 60).padStart(2, "0")}${small}`;
}

/** In local time, such as `2026-03-01 14:05:00`. */
export const formatTime = (seconds: number): string => new Date(seconds * 1000).toLocaleString("sv");

export function formatBytes(bytes: number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 4);
  const amount = bytes / 1024 ** power;
  return `${amount.toFixed(power > 0 && amount < 10 ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** Four decimals, or four digits of a smaller number. Whole digits are never dropped, and only 1 reads as 1. */
export function formatReward(reward: number | null): string | null {
  if (reward === null) return null;
  const rounded = Number(Math.abs(reward) < 0.1 ? reward.toPrecision(4) : reward.toFixed(4));
  return String(rounded === 1 && 1 - reward > 1e-12 ? 0.9999 : rounded);
}

export function formatScore(value: number, measure: Score["measure"]): string {
  if (measure === "success") return `${(100 * value).toFixed(1)}%`;
  return value !== 0 && Math.abs(value) < 0.0001 ? value.toExponential(2) : value.toFixed(4);
}

/** With its standard error, if it has one. */
export function meanInWords({ mean, standard_error, measure }: Score): string {
  if (mean === null) return "none";
  return (
    formatScore(mean, measure) + (standard_error === null ? "" : ` ± ${formatScore(standard_error, measure)}`)
  );
}

/** In the unit that the price was given in, such as `0.062` or `at most 0.249`. Null without a price. */
export function costInWords({ cost, cost_is }: Cost): string | null {
  if (cost === null) return null;
  const figure = cost >= 1 ? cost.toFixed(2) : String(Number(cost.toPrecision(3)));
  return cost_is === "exact" ? figure : `${cost_is?.replace("_", " ")} ${figure}`;
}

export const signed = (value: number, measure: Score["measure"]): string =>
  `${value > 0 ? "+" : ""}${formatScore(value, measure)}`;
