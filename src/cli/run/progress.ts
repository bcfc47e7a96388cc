import type { Progress } from "../../app/batch.js";
import { formatDuration } from "../../rollout/wording.js";

const BAR_INTERVAL_MS = 200;
const LINE_INTERVAL_MS = 10_000;
const BAR_WIDTH = 24;
const CLEAR_LINE = "\r\x1b[K";

/** A bar that redraws itself on a terminal, and an occasional plain line elsewhere. */
export class ProgressDisplay {
  readonly #read: () => Progress;
  readonly #isTerminal = process.stderr.isTTY && process.env.TERM !== "dumb";
  readonly #startedAt = performance.now();
  readonly #doneAtStart: number;
  #timer: NodeJS.Timeout | undefined;

  constructor(read: () => Progress) {
    this.#read = read;
    const { succeeded, failed } = read();
    this.#doneAtStart = succeeded + failed;
    this.#timer = setInterval(() => this.#show(), this.#isTerminal ? BAR_INTERVAL_MS : LINE_INTERVAL_MS);
  }

  /** Prints a line that stays, above the bar. */
  say(line: string): void {
    process.stderr.write(`${this.#isTerminal ? CLEAR_LINE : ""}${line}\n`);
    if (this.#isTerminal && this.#timer) this.#show();
  }

  stop(): void {
    if (this.#isTerminal && this.#timer) process.stderr.write(CLEAR_LINE);
    clearInterval(this.#timer);
    this.#timer = undefined;
  }

  #show(): void {
    const { total, running, succeeded, failed } = this.#read();
    const done = succeeded + failed;
    const perSecond = ((done - this.#doneAtStart) * 1000) / (performance.now() - this.#startedAt);
    const parts = [`${done}/${total}`, `${running} running`, `${failed} failed`];
    if (perSecond > 0) {
      const rate = perSecond >= 1 ? `${perSecond.toFixed(1)}/s` : `${(perSecond * 60).toFixed(1)}/min`;
      parts.push(rate, `${formatDuration(((total - done) * 1000) / perSecond)} left`);
    }
    if (!this.#isTerminal) return void process.stderr.write(`${parts.join(", ")}\n`);
    const filled = Math.floor((BAR_WIDTH * done) / total);
    const line = `${"█".repeat(filled)}${"░".repeat(BAR_WIDTH - filled)} ${parts.join("  ")}`;
    // A line that wrapped could not be redrawn. The bar is what gives way.
    process.stderr.write(`${CLEAR_LINE}${line.slice(-((process.stderr.columns || 80) - 1))}`);
  }
}
