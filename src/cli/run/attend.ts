import type { Batch } from "../../app/batch.js";
import type { RunEnding } from "../../app/run-queue.js";
import { streamResults, writeResults } from "../../results/results-file.js";
import { summarize } from "../../results/summary.js";
import { counted, formatDuration } from "../../rollout/wording.js";
import { watchInterruption } from "../interruption.js";
import { printableLine } from "../printable.js";
import type { RunFlags } from "./flags.js";
import { ProgressDisplay } from "./progress.js";
import { summaryText } from "./summary-text.js";

const LINES_OF_A_KIND_MAX = 20;

/** Works through a run with the user looking on, gives its results, and returns the exit status. */
export async function attend(batch: Batch, flags: RunFlags): Promise<number> {
  const startedAt = performance.now();
  const interruption = watchInterruption(flags);
  const display = new ProgressDisplay(() => batch.progress);
  const { name, total } = batch.run;
  const { succeeded, failed } = batch.progress;
  display.say(
    batch.isResumed
      ? `Resuming ${name}: ${succeeded + failed} of ${counted(total, "rollout")} already done`
      : `Running ${name}: ${counted(total, "rollout")}, ${flags.jobs} at a time`,
  );

  let failures = 0;
  let troubles = 0;
  const ending = await batch
    .work({
      interrupted: interruption.first,
      hurried: interruption.second,
      onTrouble(message) {
        if (++troubles <= LINES_OF_A_KIND_MAX) display.say(printableLine(message, 400));
      },
      onFailure(taskIndex, { error }) {
        failures++;
        if (failures <= LINES_OF_A_KIND_MAX)
          display.say(`Task ${taskIndex} failed: ${printableLine(error ?? "")}`);
        if (failures === LINES_OF_A_KIND_MAX) display.say("Further failures are only counted.");
      },
      onEnding({ kind }) {
        display.stop();
        if (kind === "interrupted")
          display.say("Stopping what is running. Interrupt again to kill it at once.");
      },
    })
    .finally(() => display.stop());

  const howToResume = `To continue, run the same command with --resume${flags.name ? "" : ` --name ${name}`}.`;
  if (ending.kind === "broken") {
    if (batch.progress.succeeded > 0) display.say(`Finished results are kept. ${howToResume}`);
    throw ending.error;
  }

  const summary = summarize(batch.results(), flags.samples);
  display.say(
    `\n${headline(name, ending, performance.now() - startedAt)}\n${summaryText(summary, batch.modelUsage)}\n`,
  );
  const destination = flags.out ?? (process.stdout.isTTY ? undefined : "-");
  if (destination === "-") await streamResults(batch.results(), process.stdout);
  else if (destination !== undefined) await writeResults(batch.results(), destination);
  if (destination === undefined)
    display.say("`reins export` prints each rollout's result, and `reins view` shows them.");
  else if (destination !== "-") display.say(`Results are in ${destination}.`);
  if (summary.unfinished + summary.infrastructureFaults > 0) display.say(howToResume);

  if (ending.kind === "interrupted") return interruption.exitStatus() ?? 1;
  return summary.succeeded === summary.total ? 0 : 1;
}

function headline(name: string, ending: RunEnding, elapsedMs: number): string {
  const elapsed = formatDuration(elapsedMs);
  if (ending.kind === "given-up")
    return `Run ${name} stopped after ${elapsed}: ${printableLine(ending.reason, 400)}`;
  return `Run ${name} ${ending.kind === "complete" ? "finished in" : "was interrupted after"} ${elapsed}`;
}
