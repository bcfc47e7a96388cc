// What is said of a run as a whole.
import type { FullSummary } from "../schemas/summary.js";
import { counted } from "./figures.js";

/** A controller syncs at least three times a lease, which is a minute by default. */
export const SILENT_AFTER_SECONDS = 60;

/** What a reader of the mean should know besides. */
export function warningsOf({
  unconfirmed,
  unrewarded,
  check_faults,
  truncated,
  refused,
  warnings,
}: FullSummary): string[] {
  const counts: [string, number][] = [
    ["cleanup not confirmed, so processes may still be running", unconfirmed],
    [
      "scored 0 because the check timed out, was killed or could not run; see that the agent is the cause",
      check_faults,
    ],
    ["succeeded without a reward, and counted as 0", unrewarded],
    ["had an answer truncated at its limit of tokens", truncated],
    ["had an answer that the model refused to give", refused],
    ...warnings.map(({ warning, count }): [string, number] => [warning, count]),
  ];
  return counts
    .filter(([, count]) => count > 0)
    .map(([warning, count]) => `${counted(count, "rollout")}: ${warning}`);
}

/** As they are typed into a shell. */
export const resumeFlags = (name: string): string =>
  `--resume --name ${/^[\p{L}\p{N}_.-]+$/u.test(name) ? name : `'${name.replaceAll("'", "'\\''")}'`}`;
