import type { VNode } from "preact";
import { CELLS_MAX, type Cell, type Grid, type GridTask } from "../../src/schemas/grid.js";
import type { Overview } from "../../src/schemas/inspection.js";
import { isTerminal } from "../../src/schemas/states.js";
import { reasonInWords } from "../../src/scoring/reasons.js";
import { formatReward } from "../../src/wording/figures.js";
import { taskInWords } from "../../src/wording/rollout.js";
import { get, rolloutPath } from "../api.js";
import { useFilledPage, versionOf } from "../filled-page.js";
import { type Address, go, linkTo } from "../location.js";
import { Empty, NONE, Pending } from "../parts/basics.js";
import { Choice } from "../parts/choice.js";
import { Table } from "../parts/table.js";

const PAGE_LENGTH = 100;
const FILTERS = [
  ["", "All tasks"],
  ["sometimes", "Those that sometimes pass"],
  ["never", "Those that never pass"],
  ["always", "Those that always pass"],
] as const;

const KINDS = {
  pass: "1 or more",
  part: "Between",
  zero: "0 or less",
  "left-out": "No score",
  waiting: "Not ended",
};

function kindOf({ score, state }: Cell): keyof typeof KINDS {
  if (score === null) return isTerminal(state) ? "left-out" : "waiting";
  return score >= 1 ? "pass" : score > 0 ? "part" : "zero";
}

/** A run's tasks by their samples. */
export function TasksView({ overview, query }: { overview: Overview; query: Address["query"] }): VNode {
  const run = query.run ?? overview.selected?.name;
  const { passes, first } = query;
  const version = versionOf(overview.selected);
  const grid = useFilledPage(JSON.stringify([run, first, passes]), version, PAGE_LENGTH, async (cursor) => {
    const page = await get<Grid>("grid", { run, passes, first: cursor ?? first });
    // Without a filter, a page is short only because its tasks have many samples.
    return { items: page.tasks, cursor: page.next === null ? null : String(page.next), isFull: !passes };
  });
  const { items: tasks, cursor: next, isSearching } = grid.data ?? {};
  const samples = overview.selected?.rules.samples ?? 1;
  return (
    <>
      <div class="title">
        <h1>Tasks</h1>
        {overview.runs.length > 1 && (
          <Choice
            label="Run"
            value={run}
            options={overview.runs.map(({ name }) => name)}
            onChoose={(name) => go(linkTo("tasks", { run: name }))}
          />
        )}
        <Choice
          label="Which tasks"
          value={passes}
          options={FILTERS}
          onChoose={(value) => go(linkTo("tasks", { run, passes: value }))}
        />
        <ul class="legend" aria-label="Legend">
          {Object.entries(KINDS).map(([kind, text]) => (
            <li key={kind}>
              <span class={`cell ${kind}`} /> {text}
            </li>
          ))}
        </ul>
      </div>
      <section class="card" aria-label="Tasks">
        {!tasks && <Pending {...grid} />}
        {tasks?.length === 0 && <Empty>{isSearching ? "Searching…" : "There are none here."}</Empty>}
        {!!tasks?.length && (
          <Table
            rows={tasks}
            keyOf={({ index }) => index}
            columns={[
              { title: "Task", cell: (task) => taskInWords(task) },
              {
                title: samples > 1 ? "Samples" : "Result",
                cell: (task) => <Cells task={task} run={run} samples={samples} />,
              },
              { title: "Mean", kind: "number", cell: ({ mean }) => formatReward(mean) ?? NONE },
              {
                title: "Input",
                isMinor: true,
                kind: "fill",
                cell: ({ input_preview }) => <span class="muted">{input_preview}</span>,
              },
              ...(samples > 1
                ? [
                    {
                      title: "Best and worst",
                      isMinor: true,
                      cell: ({ best, worst }: GridTask) =>
                        best &&
                        worst &&
                        best.id !== worst.id && (
                          <a href={linkTo("pair", { run, a: best.id, b: worst.id })}>Side by side</a>
                        ),
                    },
                  ]
                : []),
            ]}
          />
        )}
      </section>
      <nav class="pages" aria-label="Pages">
        {query.first && <a href={linkTo("tasks", { run, passes })}>← First page</a>}
        {next != null && !isSearching && (
          <a href={linkTo("tasks", { run, passes, first: next })}>Next page →</a>
        )}
      </nav>
    </>
  );
}

const Cells = ({
  task: { cells, index, task_name },
  run,
  samples,
}: {
  task: GridTask;
  run?: string;
  samples: number;
}): VNode => (
  <div class="cells" style={{ "--samples": Math.min(cells.length, 16) }}>
    {cells.map((cell, sample) => {
      const result = [
        formatReward(cell.score) ?? KINDS[kindOf(cell)],
        cell.reason && reasonInWords(cell.reason),
      ];
      const label = `Task ${taskInWords({ index, task_name })}, sample ${sample}: ${result.filter(Boolean).join("; ")}`;
      return (
        <a
          key={cell.id}
          class={`cell ${kindOf(cell)}`}
          href={linkTo(rolloutPath(cell.id), { run })}
          title={label}
        >
          <span class="hidden">{label}</span>
        </a>
      );
    })}
    {cells.length === CELLS_MAX && samples > cells.length && (
      <a href={linkTo("rollouts", { run, task: index })}>…</a>
    )}
  </div>
);
