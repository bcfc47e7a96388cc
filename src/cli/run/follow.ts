import { resolve } from "node:path";
import type { Batch, Preparation } from "../../app/batch.js";
import { stateFolderOf } from "../../app/local-backend.js";
import { folderOf, SCRIPT_NAMES } from "../../recipe/recipe.js";
import { ResultsFile, streamResults } from "../../results/results-file.js";
import { type FullSummary, isResumable } from "../../schemas/summary.js";
import { counted, formatDuration, formatReward } from "../../wording/figures.js";
import { resumeFlags } from "../../wording/run.js";
import { EXIT_BELOW_MIN_REWARD, exitStatusOfSignal } from "../exit-status.js";
import { watchInterruption } from "../interruption.js";
import { printableLine } from "../printable.js";
import { ProgressDisplay } from "./progress.js";
import { summaryText } from "./summary-text.js";

const NOTICES_MAX = 20;

/** Opens a run, works through it with the user looking on, gives its results, and sets the exit status. */
export async function runToEnd(
  open: (preparation: Preparation) => Promise<Batch>,
  inputs: (string | undefined)[],
): Promise<void> {
  // A terminal or pipe that goes away must not take the run's cleanup with it.
  process.stderr.on("error", () => {});
  const display = new ProgressDisplay();
  let notices = 0;
  let file: ResultsFile | undefined;
  const batch = await open({
    onNotice(message) {
      if (++notices <= NOTICES_MAX) display.say(printableLine(message, 400));
    },
    onChecked(options, loaded) {
      if (options.out === undefined || options.out === "-") return;
      const folders = (["command", "agent_class", "job_template", ...SCRIPT_NAMES] as const).map((key) =>
        folderOf(options, key),
      );
      const scripts = Object.keys(loaded?.description.files ?? {}).flatMap((path) =>
        folders.map((folder) => resolve(folder, path)),
      );
      file = new ResultsFile(options.out, [...inputs, ...scripts], stateFolderOf(options));
    },
  });
  try {
    process.exitCode = await follow(batch, display, file);
  } finally {
    display.stop();
    await batch.close();
  }
}

async function follow(
  batch: Batch,
  display: ProgressDisplay,
  file: ResultsFile | undefined,
): Promise<number> {
  const startedAt = performance.now();
  const { options, backend, started } = batch;
  const { name } = started;
  const howToResume = `To continue, run the same command with ${options.name ? "--resume" : resumeFlags(name)}.`;
  const interruption = watchInterruption({ dieWithParent: options.die_with_parent });
  void interruption.first.then((signal) => {
    display.stop();
    // A terminal that closes is a client that dies, which a gateway's run outlives.
    if (signal === "SIGHUP" && !backend.work && !options.die_with_parent)
      process.exit(exitStatusOfSignal(signal));
    display.say(
      `Stopping what is running. Interrupt again to ${backend.work ? "kill it at once" : "leave that to the gateway"}.`,
    );
  });

  const before = (await backend.runs.status(name)).summary;
  const total = counted(started.total, "rollout");
  display.say(
    started.is_resumed
      ? `Resuming ${name}: ${before.succeeded + before.failed} of ${total} already done`
      : `Running ${name}: ${total}${backend.slots ? `, ${backend.slots} at a time` : ""}`,
  );
  display.start(before);
  const { summary } = await batch
    .work({ ...interruption, onStatus: (status) => display.update(status.summary) })
    .catch((error: unknown) => {
      if (display.hasSeenResults) display.say(`Finished results are kept. ${howToResume}`);
      throw error;
    })
    .finally(() => display.stop());

  display.say(`\n${headline(summary, performance.now() - startedAt)}\n${summaryText(summary)}\n`);
  const isPrinted = options.out === "-" || (!file && !process.stdout.isTTY);
  const lines = (): ReturnType<typeof backend.inspection.export> =>
    backend.inspection.export({ run: name, format: "jsonl", unfinished: true });
  if (isPrinted) await streamResults(await lines(), process.stdout);
  const written = await file?.write(await lines(), name, summary.status !== "finished");
  if (written) display.say(written.message);
  else if (!isPrinted)
    display.say("`reins export` prints each rollout's result, and `reins view` shows them.");
  if (isResumable(summary)) display.say(howToResume);

  if (interruption.interrupted.aborted) return interruption.exitStatus() ?? 1;
  const { min_reward } = options;
  if (min_reward !== undefined && (summary.mean ?? -Infinity) < min_reward - Number.EPSILON * 1e3) {
    display.say(`The mean, ${formatReward(summary.mean) ?? "none"}, is below --min-reward ${min_reward}.`);
    return EXIT_BELOW_MIN_REWARD;
  }
  // Under a gate, the agent's own failures have been paid for in the mean.
  const isGood = min_reward === undefined ? summary.succeeded === summary.total : !isResumable(summary);
  return isGood && !written?.isDisplaced ? 0 : 1;
}

function headline({ name, stop, status }: FullSummary, elapsedMs: number): string {
  const elapsed = formatDuration(elapsedMs);
  if (!stop || (stop.reason === "interrupted" && status === "finished"))
    return `Run ${name} finished in ${elapsed}`;
  if (stop.reason === "interrupted") return `Run ${name} was interrupted after ${elapsed}`;
  return `Run ${name} stopped after ${elapsed}: ${printableLine(stop.message, 400)}`;
}
