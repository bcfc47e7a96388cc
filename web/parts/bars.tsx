import type { VNode } from "preact";
import { failedIn, finishedIn, type RunSummary } from "../../src/schemas/summary.js";
import { number } from "./basics.js";

const percent = (part: number, whole: number): string => `${(100 * part) / Math.max(whole, 1)}%`;

export const Progress = ({ run }: { run: RunSummary }): VNode => (
  <div
    class="progress"
    role="progressbar"
    aria-label={`Progress of ${run.name}`}
    aria-valuemax={run.total}
    aria-valuenow={finishedIn(run)}
  >
    <span class="good" style={{ width: percent(run.succeeded, run.total) }} />
    <span class="bad" style={{ width: percent(failedIn(run), run.total) }} />
    <span class="warn" style={{ width: percent(run.interrupted, run.total) }} />
    <span
      class="active"
      style={{ width: percent(run.running + run.cut_short - run.interrupted, run.total) }}
    />
  </div>
);

export interface Share {
  label: string;
  count: number;
  href: string;
  isBad: boolean;
  isSelected?: boolean;
}

/** Groups by size. Each leads to its rollouts. */
export function Shares({ shares }: { shares: Share[] }): VNode {
  const most = Math.max(...shares.map(({ count }) => count));
  return (
    <ul class="shares">
      {shares.map(({ label, count, href, isBad, isSelected }) => (
        <li key={href}>
          <a href={href} aria-current={isSelected || undefined} title={label}>
            <span class={`bar ${isBad ? "bad" : ""}`} style={{ width: percent(count, most) }} />
            <span class="label">{label}</span>
            <span class="count">{number(count)}</span>
          </a>
        </li>
      ))}
    </ul>
  );
}
