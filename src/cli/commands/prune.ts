import type { Command } from "commander";
import { parseDuration } from "../../recipe/quantities.js";
import { pruneImages } from "../../sandboxes/images/cache.js";
import { QUEUE_NAME } from "../../schemas/run.js";
import { counted, formatBytes, formatDuration } from "../../wording/wording.js";
import { addSourceOptions, withInspection } from "../inspect/source.js";
import { print, printJson } from "../output.js";
import { printableLine } from "../printable.js";

interface PruneFlags {
  run?: string;
  olderThan?: number;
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
    .option("--unconfirmed", "also rollouts whose cleanup was never confirmed")
    .option("--unfinished", "also runs that --resume would continue")
    .option("--dry-run", "say what would go, and remove nothing")
    .option("--json", "print JSON");
  addSourceOptions(command)
    .addHelpText("after", "\nExample:\n  reins prune --older-than 3d --dry-run")
    .action(({ run, olderThan, unconfirmed = false, unfinished, dryRun = false, json }: PruneFlags) =>
      withInspection(command, async (inspection) => {
        // A trainer may not have read the queue's latest results yet, so naming it waives no age.
        const ageMs = olderThan ?? (run === undefined || run === QUEUE_NAME ? WEEK_MS : 0);
        const pruned = await inspection.prune({
          run,
          older_than_seconds: ageMs / 1000,
          unconfirmed,
          unfinished,
          dry_run: dryRun,
        });
        // They are this machine's, whichever state folder or gateway is pruned.
        const isLocal = run === undefined && command.opts().url === undefined;
        const images = isLocal ? await pruneImages(new Date(Date.now() - ageMs), dryRun) : 0;
        if (json) return printJson({ ...pruned, images });
        const verb = dryRun ? "Would remove" : "Removed";
        const lines = [
          ...pruned.runs.map((name) => `${verb} the run ${name}.`),
          ...pruned.kept.map((kept) => `Kept the run ${kept.run}: ${kept.reason}.`),
          `${verb} ${counted(pruned.rollouts, "rollout")} and ${formatBytes(pruned.log_bytes)} of logs${ageMs ? `, older than ${formatDuration(ageMs)}` : ""}.`,
          ...(images > 0 ? [`${verb} ${counted(images, "unused image")}.`] : []),
        ];
        await print(lines.map((line) => `${printableLine(line)}\n`).join(""));
      }),
    );
}
