// What `--html` puts into its file, each as JSON in a script element of that class.
import type { Diff } from "./diff.js";
import type { Comparison } from "./evaluation.js";
import type { Overview, RolloutDetail } from "./inspection.js";
import type { LogName } from "./logs.js";
import type { Step } from "./steps.js";

export interface SavedParts {
  /** One, first. It has an overview for each run. */
  head: { overviews: Overview[]; comparison?: Comparison & { on?: string } };
  /** One for each rollout, in the order of their making. */
  rollout: RolloutDetail;
  /** After each rollout: the larger parts, which are read only when it is opened. */
  contents: { steps: Step[]; diff: Diff; logs: Partial<Record<LogName, { text: string; isCut: boolean }>> };
}
