import type { Command } from "commander";
import type { Comparison } from "../../schemas/evaluation.js";
import { comparisonInWords, measureOf, spendingOf } from "../../wording/comparison.js";
import { counted, formatReward, formatScore, signed } from "../../wording/figures.js";
import { shortId, taskInWords } from "../../wording/rollout.js";
import { htmlOption, saveHtml } from "../inspect/html.js";
import { addSourceOptions, withInspection } from "../inspect/source.js";
import { print, printJson } from "../output.js";
import { printableLine } from "../printable.js";
import { factLines, table } from "../table.js";

const CHANGED_SHOWN_MAX = 10;

export function define(command: Command): void {
  command
    .description("say whether one run did better than another, on the tasks that both scored")
    .argument("<run-a>", "the one to compare with")
    .argument("<run-b>", "the new one")
    .option("--on <field>", "pair tasks by this field, and not by all of their input")
    .option("--json", "print JSON")
    .addOption(htmlOption());
  addSourceOptions(command)
    .addHelpText("after", "\nExample:\n  reins compare baseline new-prompt")
    .action((a: string, b: string, { on, json, html }: { on?: string; json?: boolean; html?: string }) =>
      withInspection(command, async (inspection) => {
        const comparison = await inspection.compare({ a, b, on });
        if (html !== undefined) await saveHtml(command, inspection, html, [a, b], { ...comparison, on });
        if (json) return printJson(comparison);
        const parts = [
          `${printableLine(comparisonInWords(comparison), 1000)}\n`,
          figures(comparison),
          spending(comparison),
          differences(comparison),
          changes(comparison),
        ];
        await print(parts.filter(Boolean).join("\n"));
      }),
    );
}

function figures(comparison: Comparison): string {
  const {
    a,
    b,
    tasks,
    mean_a,
    mean_b,
    difference,
    standard_error,
    confidence_interval,
    better,
    worse,
    only_in_a,
    only_in_b,
  } = comparison;
  const measure = measureOf(comparison);
  const side = ({ name, left_out, measure: own }: Comparison["a"], mean: number): string =>
    `${formatScore(mean, measure)}  ${name}${own === measure ? "" : ", its success rate"}${left_out > 0 ? ` (${counted(left_out, "rollout")} left out)` : ""}`;
  const lines = {
    A: side(a, mean_a),
    B: side(b, mean_b),
    "B minus A":
      signed(difference, measure) +
      (standard_error === null ? "" : ` ± ${formatScore(standard_error, measure)} (standard error)`),
    "95% interval": confidence_interval?.map((end) => signed(end, measure)).join(" to "),
    Tasks: `${tasks} scored in both: ${better} better, ${worse} worse, ${tasks - better - worse} the same`,
    Unpaired: only_in_a + only_in_b > 0 && `${only_in_a} scored only in A, and ${only_in_b} only in B`,
  };
  return factLines(lines, 14, { indent: "  ", lengthMax: 200 });
}

function spending({ a, b }: Comparison): string {
  const [ofA, ofB] = [spendingOf(a), spendingOf(b)];
  return table(
    Object.keys(ofA).filter((label) => ofA[label] ?? ofB[label]),
    [
      { title: "WHOLE RUN", value: (label) => label },
      { title: "A", value: (label) => ofA[label] ?? null, isNumeric: true },
      { title: "B", value: (label) => ofB[label] ?? null, isNumeric: true },
    ],
  );
}

function differences({ differences: all }: Comparison): string {
  if (all.length === 0) return "The two have the same recipe and model.\n";
  const shown = (value: unknown): string | null =>
    value === null ? null : printableLine(typeof value === "string" ? value : JSON.stringify(value), 50);
  return table(all, [
    { title: "DIFFERS", value: ({ name, is_file }) => (is_file ? `the contents of ${name}` : name) },
    { title: "A", value: ({ a }) => shown(a) },
    { title: "B", value: ({ b }) => shown(b) },
  ]);
}

function changes({ changed, better, worse }: Comparison): string {
  const rows = [1, -1].flatMap((sign) =>
    changed.filter(({ difference }) => difference * sign > 0).slice(0, CHANGED_SHOWN_MAX),
  );
  if (rows.length === 0) return "";
  const rest = better + worse - rows.length;
  const listing = table(rows, [
    {
      title: "CHANGED",
      value: ({ difference }) => (difference > 0 ? "better" : "worse"),
      colour: ({ difference }) => (difference > 0 ? "green" : "red"),
    },
    { title: "TASK", value: ({ a, task_name }) => taskInWords({ ...a, task_name }) },
    { title: "A", value: ({ a }) => formatReward(a.mean), isNumeric: true },
    { title: "B", value: ({ b }) => formatReward(b.mean), isNumeric: true },
    { title: "ROLLOUTS", value: ({ a, b }) => `${shortId(a.rollout_id)} ${shortId(b.rollout_id)}` },
    { title: "INPUT", value: ({ input_preview }) => input_preview, colour: () => "dim" },
  ]);
  return rest > 0 ? `${listing}… and ${counted(rest, "more task")}\n` : listing;
}
