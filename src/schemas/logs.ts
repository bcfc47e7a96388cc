export const LOG_NAMES = [
  "stdout",
  "stderr",
  "setup",
  "check",
  "teardown",
  "transcript",
  "diff",
  "changes",
  "packed",
] as const;
/** How much of the end of a log its report keeps. */
export const TAIL_BYTES = 4096;
export type LogName = (typeof LOG_NAMES)[number];
