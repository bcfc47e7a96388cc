import { CHECK_FAILURES, INFRASTRUCTURE_FAULTS, isAmong } from "./reasons.js";
import type { Report } from "./report.js";

const LINE_LENGTH_MAX = 200;
/** What runtimes print after the error itself. */
const TRAILERS = /^(\s+at |\s*[}\]]\s*$|Node\.js v\d|\s+(code|errno|syscall|path|requireStack): )/;

/** The end of the output that best explains a failure or a reward of 0. */
export function explainingTail({ reason, details, stderr_tail }: Report): string {
  if (reason === "setup_failed") return details.setup_tail ?? "";
  const isAboutCheck =
    reason === "check_broken" || reason === "judge_failed" || isAmong(CHECK_FAILURES, reason);
  if (isAboutCheck) return details.check_tail ?? "";
  return (reason === null && details.check_tail) || stderr_tail;
}

/** Undefined for a rollout that neither failed nor scored 0. */
export function lastLineOf(report: Report): string | undefined {
  const { reason, reward, fault, error } = report;
  if (reason === null && reward !== 0) return undefined;
  const hasProgramRun = reason === "setup_failed" || !isAmong(INFRASTRUCTURE_FAULTS, reason);
  const isProgramsFault = fault !== "infrastructure" || /^(setup|check)_/.test(reason ?? "");
  const printed = hasProgramRun && isProgramsFault ? explainingTail(report).split(/[\r\n]/) : [];
  const line = printed.findLast((text) => text.trim() !== "" && !TRAILERS.test(text)) ?? error ?? "";
  return line.trim().slice(0, LINE_LENGTH_MAX).toWellFormed();
}

/** A line without what is particular to one rollout, so that like lines fall into one group. */
export const patternOf = (line: string): string =>
  line.replace(/(?<!\w)(["'`]).*?\1|\S*[/\\]\S+|\b[\da-f-]{16,}\b|-?\d+(\.\d+)?/g, "…");
