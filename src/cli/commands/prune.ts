import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Command } from "commander";
import { Option } from "commander";
import { parseDuration } from "../../recipe/quantities.js";
import { pruneImages } from "../../sandboxes/images/eviction.js";
import type { Pruned } from "../../schemas/inspection.js";
import { QUEUE_NAME } from "../../schemas/run.js";
import { DATABASE_FILE } from "../../store/store.js";
import { counted, formatBytes, formatDuration } from "../../wording/figures.js";
import { addSourceOptions, sourceOf, withInspection } from "../inspect/source.js";
import { print, printJson } from "../output.js";
import { printableLine } from "../printable.js";

interface PruneFlags {
  run?: string;
  olderThan?: number;
  images?: boolean;
  unconfirmed?: boolean;
  unfinished?: boolean;
  dryRun?: boolean;
  json?: boolean;
}

const WEEK_MS = 7 * 86_400_000;

export function define(command: Command): void {
  command
    .description(
      "remove finished runs and rollouts, with their logs, and unused images; never running work or launch history",
    )
    .option("--run <name>", "this run alone, whatever its age; `queue` for the gateway's rollouts")
    .option("--older-than <duration>", "only what ended longer ago (default: 7d)", parseDuration)
    .addOption(new Option("--images", "only unused images").conflicts(["run", "url"]))
    .option("--unconfirmed", "also rollouts whose cleanup was never confirmed")
    .option("--unfinished", "also runs that --resume would continue")
    .option("--dry-run", "say what would go, and remove nothing")
    .option("--json", "print JSON");
  addSourceOptions(command)
    .addHelpText("after", "\nExample:\n  reins prune --older-than 3d --dry-run")
    .action((flags: PruneFlags) => prune(command, flags));
}

async function prune(command: Command, flags: PruneFlags): Promise<void> {
  const { run, olderThan, unconfirmed = false, unfinished, dryRun = false } = flags;
  // A trainer may not have read the queue's latest results yet, so naming it waives no age.
  const ageMs = olderThan ?? (run === undefined || run === QUEUE_NAME ? WEEK_MS : 0);
  const { state, url } = sourceOf(command);
  // Images are this machine's, whichever state folder is pruned, and also where there is none.
  const hasImages = flags.images || (run === undefined && url === undefined);
  const isNamed = command.getOptionValueSource("state") === "cli";
  const hasRuns = !flags.images && (!hasImages || isNamed || existsSync(join(state, DATABASE_FILE)));
  let pruned: Pruned = { runs: [], kept: [], rollouts: 0, log_bytes: 0 };
  if (hasRuns) {
    const request = { run, older_than_seconds: ageMs / 1000, unconfirmed, unfinished, dry_run: dryRun };
    await withInspection(command, async (inspection) => {
      pruned = await inspection.prune(request);
    });
  }
  const { images = 0, bytes = 0 } = hasImages ? await pruneImages(new Date(Date.now() - ageMs), dryRun) : {};
  if (flags.json) return printJson({ ...pruned, images, image_bytes: bytes });
  const verb = dryRun ? "Would remove" : "Removed";
  const age = ageMs ? `, older than ${formatDuration(ageMs)}` : "";
  const lines = [
    ...pruned.runs.map((name) => `${verb} the run ${name}.`),
    ...pruned.kept.map((kept) => `Kept the run ${kept.run}: ${kept.reason}.`),
    hasRuns &&
      `${verb} ${counted(pruned.rollouts, "rollout")} and ${formatBytes(pruned.log_bytes)} of logs${age}.`,
    (images > 0 || !hasRuns) && `${verb} ${counted(images, "unused image")} of ${formatBytes(bytes)}${age}.`,
  ];
  await print(lines.flatMap((line) => (line ? `${printableLine(line)}\n` : [])).join(""));
}
