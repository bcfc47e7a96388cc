import type { FullSummary } from "../../schemas/summary.js";
import { formatDuration, formatReward } from "../../wording/figures.js";
import { printableLine } from "../printable.js";
import { groupInWords } from "./summary-text.js";

const LINE_INTERVAL_MS = 10_000;
const BAR_WIDTH = 24;
const CLEAR_LINE = "\r\x1b[K";
const GROUP_LINES_MAX = 20;
/** A group is told of when it first appears, and again each time that it has grown this many times over. */
const GROUP_GROWTH = 5;

/** A bar that redraws itself on a terminal, and an occasional plain line elsewhere. */
export class ProgressDisplay {
  readonly #isTerminal = process.stderr.isTTY && process.env.TERM !== "dumb";
  /** How large each group of failures or zeros was when it was last told of. */
  readonly #told = new Map<string, number>();
  #groupLines = 0;
  #summary: FullSummary | undefined;
  #timer: NodeJS.Timeout | undefined;

  get hasSeenResults(): boolean {
    return (this.#summary?.succeeded ?? 0) > 0;
  }

  start(summary: FullSummary): void {
    for (const { reason, pattern, count } of summary.last_lines)
      this.#told.set(`${reason} ${pattern}`, count);
    this.#timer = setInterval(() => this.#show(), LINE_INTERVAL_MS);
    this.update(summary);
  }

  update(summary: FullSummary): void {
    const wasWaiting = this.#summary?.waiting;
    this.#summary = summary;
    if (summary.waiting && summary.waiting !== wasWaiting)
      this.say(`Waiting: ${printableLine(summary.waiting, 1000)}`);
    for (const group of summary.last_lines) {
      const key = `${group.reason} ${group.pattern}`;
      // A zero that printed nothing is a wrong answer, which is no news.
      if (!group.example?.line || group.count < GROUP_GROWTH * (this.#told.get(key) ?? 0)) continue;
      this.#told.set(key, group.count);
      if (++this.#groupLines <= GROUP_LINES_MAX) this.say(groupInWords(group));
      if (this.#groupLines === GROUP_LINES_MAX) this.say("Further failures are only counted.");
    }
    if (this.#isTerminal && this.#timer) this.#show();
  }

  /** Prints a line that stays, above the bar. */
  say(line: string): void {
    process.stderr.write(`${this.#isTerminal && this.#timer ? CLEAR_LINE : ""}${line}\n`);
    if (this.#isTerminal && this.#timer) this.#show();
  }

  stop(): void {
    if (this.#isTerminal && this.#timer) process.stderr.write(CLEAR_LINE);
    clearInterval(this.#timer);
    this.#timer = undefined;
  }

  #show(): void {
    if (!this.#summary) return;
    const { total, running, succeeded, failed, mean_reward, per_second, seconds_left } = this.#summary;
    const done = succeeded + failed;
    const parts = [`${done}/${total}`, `${running} running`, `${failed} failed`];
    if (mean_reward !== null) parts.push(`mean ${formatReward(mean_reward)}`);
    if (per_second)
      parts.push(per_second >= 1 ? `${per_second.toFixed(1)}/s` : `${(per_second * 60).toFixed(1)}/min`);
    if (seconds_left !== null) parts.push(`${formatDuration(seconds_left * 1000)} left`);
    if (this.#summary.fetching) parts.push(printableLine(this.#summary.fetching));
    if (!this.#isTerminal) return void process.stderr.write(`${parts.join(", ")}\n`);
    const filled = Math.floor((BAR_WIDTH * done) / total);
    const line = `${"█".repeat(filled)}${"░".repeat(BAR_WIDTH - filled)} ${parts.join("  ")}`;
    // A line that wrapped could not be redrawn. The bar is what gives way.
    process.stderr.write(`${CLEAR_LINE}${line.slice(-((process.stderr.columns || 80) - 1))}`);
  }
}
