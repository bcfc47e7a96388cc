import type { Command } from "commander";
import { parseDuration } from "../../recipe/quantities.js";
import { whenStopped } from "../../results/following.js";
import type { Inspection } from "../../schemas/inspection.js";
import { inPlainWords, shortId } from "../../wording/rollout.js";
import { addSourceOptions, ROLLOUT_ARGUMENT, runOption, withInspection } from "../inspect/source.js";
import { print } from "../output.js";
import { printableLine } from "../printable.js";

export function define(command: Command): void {
  command
    .description("stop rollouts, and wait until nothing is left of them")
    .argument("<id...>", `for each, ${ROLLOUT_ARGUMENT}`)
    .addOption(runOption())
    .option("--wait <duration>", "how long to wait; 0 only asks (default: 30s)", parseDuration);
  addSourceOptions(command)
    .addHelpText(
      "after",
      "\nExits 1 if the stop was not confirmed in time.\n\nExample:\n  reins cancel 77c801ac",
    )
    .action((prefixes: string[], { wait = 30_000, run }: { wait?: number; run?: string }) =>
      withInspection(command, async (inspection) => {
        // All are looked up first, so that a mistyped one cancels nothing.
        const rollouts = await Promise.all(prefixes.map((prefix) => inspection.detail(prefix, { run })));
        await Promise.all(rollouts.map(({ id }) => cancel(inspection, id, wait)));
      }),
    );
}

async function cancel(inspection: Inspection, id: string, waitMs: number): Promise<void> {
  const say = (words: string): Promise<void> => print(`${printableLine(shortId(id))}: ${words}\n`);
  const result = await inspection.cancel(id);
  if (result === "finished" || result === "gone") return say("It had already ended.");
  const rollout = await whenStopped(inspection, id, waitMs);
  if (!rollout) return say("It ended, and its trainer has already deleted it.");
  if (waitMs > 0 && (rollout.state === "running" || rollout.is_unconfirmed)) process.exitCode = 1;
  return say(inPlainWords(rollout));
}
