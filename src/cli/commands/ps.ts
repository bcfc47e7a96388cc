import { type Command, Option } from "commander";
import { parseCount } from "../../recipe/quantities.js";
import { firstRollouts } from "../../results/following.js";
import { type Inspection, type ListQuery, SORTS } from "../../schemas/inspection.js";
import { STATES, type State } from "../../schemas/states.js";
import { CAUSES } from "../../tree/outcome.js";
import { counted } from "../../wording/figures.js";
import { addSourceOptions, withInspection } from "../inspect/source.js";
import { rolloutsTable, runsTable } from "../inspect/tables.js";
import { print, printJson } from "../output.js";
import { printableLine } from "../printable.js";
import { painted } from "../table.js";

interface PsFlags
  extends Pick<
    ListQuery,
    "run" | "cause" | "search" | "sort" | "unconfirmed" | "replaced" | "reason" | "task"
  > {
  only?: State;
  limit: number;
  json?: boolean;
}

const RUNS_SHOWN_MAX = 10;

export function define(command: Command): void {
  command
    .description("list runs, and the rollouts of one: running first, then failed, then the rest")
    .option("--run <name>", "whose rollouts to list (default: the current one)")
    .addOption(new Option("--only <state>", "only those in this state").choices(STATES))
    .addOption(new Option("--cause <cause>", "only those that ended this way").choices(CAUSES))
    .option("--reason <code>", "only those that failed for this reason, such as check_timeout")
    .option("--task <task>", "only those of the task with this number or name")
    .option("--replaced", "the tries that a later one replaced")
    .option("--unconfirmed", "only those whose cleanup was not confirmed")
    .option(
      "--search <text>",
      "only those with this in their input, error or the end of a log, or starting their id",
    )
    .addOption(new Option("--sort <order>", "list them in this order").choices(SORTS))
    .option("-n, --limit <count>", "how many to list", parseCount(1, 100_000), 20)
    .option("--json", "print JSON");
  addSourceOptions(command)
    .addHelpText("after", "\nExample:\n  reins ps --cause timeout --sort longest")
    .action((flags: PsFlags) => withInspection(command, (inspection) => ps(inspection, flags)));
}

async function ps(inspection: Inspection, flags: PsFlags): Promise<void> {
  const { cause, search, sort, unconfirmed, replaced, reason, task, only, limit } = flags;
  const overview = await inspection.overview({
    run: flags.run,
    window: 0,
    runs: flags.json ? Number.MAX_SAFE_INTEGER : undefined,
  });
  const run = overview.selected?.name;
  const query = { run, state: only, cause, search, sort, unconfirmed, replaced, reason, task, limit };
  const rollouts = run === undefined ? [] : await firstRollouts(inspection, query);
  if (flags.json) return printJson({ runs: overview.runs, unconfirmed: overview.unconfirmed, rollouts });
  if (overview.runs.length === 0) return print("There are no rollouts yet.\n", process.stderr);

  const older = overview.runs.length - RUNS_SHOWN_MAX;
  const parts = [
    runsTable(overview.runs.slice(0, RUNS_SHOWN_MAX)) +
      (older > 0 ? `… and ${overview.has_older_runs ? "over " : ""}${counted(older, "older run")}\n` : ""),
  ];
  const grouped = overview.jobs.filter(({ runs }) => runs > 1).slice(0, RUNS_SHOWN_MAX);
  for (const { name, runs } of grouped)
    parts.push(
      `The job ${printableLine(name, 80)} has ${counted(runs, "run")}. \`reins view\` lists them by step.\n`,
    );
  const why =
    overview.selected?.status === "finished"
      ? undefined
      : (overview.selected?.waiting ?? overview.selected?.stop?.message);
  if (why) parts.push(`${printableLine(`${run}: ${why}`, 1000)}\n`);
  const [latest] = overview.unconfirmed.latest;
  if (latest) {
    const warning = `Cleanup is unconfirmed for ${counted(overview.unconfirmed.count, "rollout")}: processes may still be running. The latest is ${latest.id}, of ${latest.run}.`;
    parts.push(`${painted("red", printableLine(warning, 1000))}\n`);
  }
  parts.push(
    rollouts.length > 0 ? rolloutsTable(rollouts) : `No rollout of ${printableLine(run ?? "it")} matches.\n`,
  );
  await print(parts.join("\n"));
}
