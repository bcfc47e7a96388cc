import type { Command } from "commander";
import type { GroupFigures, RunReport } from "../../schemas/evaluation.js";
import { counted, formatScore, formatTime } from "../../wording/figures.js";
import { htmlOption, saveHtml } from "../inspect/html.js";
import { addSourceOptions, withInspection } from "../inspect/source.js";
import { print, printJson } from "../output.js";
import { printableLine } from "../printable.js";
import { summaryText } from "../run/summary-text.js";
import { type Column, factLines, table } from "../table.js";

type GroupRow = [value: string, figures: GroupFigures];

export function define(command: Command): void {
  command
    .description("give a run's summary, at any time, also for each value of a field")
    .option("--run <name>", "which run (default: the current one)")
    .option("--by <field>", "a field of the task, such as level, or of the row, such as reason")
    .option("--json", "print JSON")
    .addOption(htmlOption());
  addSourceOptions(command)
    .addHelpText("after", "\nExample:\n  reins report --run math-1 --by subject")
    .action(({ run, by, json, html }: { run?: string; by?: string; json?: boolean; html?: string }) =>
      withInspection(command, async (inspection) => {
        const report = await inspection.report({ run, by });
        if (html !== undefined) await saveHtml(command, inspection, html, [report.name]);
        if (json) return printJson(report);
        await print(
          `${heading(report)}${summaryText(report)}\n${by === undefined ? "" : `\n${groupsTable(report, by)}`}`,
        );
      }),
    );
}

function heading({ name, status, stop, waiting, agent, model, regrades, created_at }: RunReport): string {
  const why = status === "finished" ? undefined : (waiting ?? stop?.message);
  const facts = {
    Agent: agent,
    Model: model,
    Regrades: regrades,
    Started: created_at !== null && formatTime(created_at),
  };
  const title = printableLine(`Run ${name}: ${status}${why ? ` (${why})` : ""}`, 1000);
  return `${title}\n${factLines(facts, 14, { indent: "  ", lengthMax: 120 })}`;
}

function groupsTable(
  { groups = {}, measure, pass_at, rewards, truncated, refused, total }: RunReport,
  field: string,
): string {
  const collator = new Intl.Collator("en", { numeric: true });
  const rows = Object.entries(groups).sort(([a], [b]) => collator.compare(a, b));
  const figure = (
    title: string,
    value: (group: GroupFigures) => number | null | undefined,
    kind = measure,
  ): Column<GroupRow> => ({
    title,
    value([, group]) {
      const number = value(group);
      return number == null ? null : formatScore(number, kind);
    },
    isNumeric: true,
  });
  const count = (title: string, key: "scored" | "left_out" | "truncated" | "refused"): Column<GroupRow> => ({
    title,
    value: ([, group]) => group[key],
    isNumeric: true,
  });
  const top = pass_at.at(-1)?.k;
  if (total === 0) return `${counted(0, "rollout")}.\n`;
  return table(rows, [
    { title: field.toUpperCase(), value: ([value]) => printableLine(value, 60) },
    figure("MEAN", ({ mean }) => mean),
    figure("ERROR", ({ standard_error }) => standard_error),
    ...(top ? [figure(`PASS@${top}`, (group) => group.pass_at.at(-1)?.chance, "reward")] : []),
    ...Object.keys(rewards).map((name) =>
      figure(name.toUpperCase(), (group) => group.rewards[name]?.mean, "reward"),
    ),
    count("SCORED", "scored"),
    count("LEFT OUT", "left_out"),
    ...(truncated > 0 ? [count("TRUNCATED", "truncated")] : []),
    ...(refused > 0 ? [count("REFUSED", "refused")] : []),
  ]);
}
