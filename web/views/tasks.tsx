import type { VNode } from "preact";
import type { Grid } from "../../src/schemas/evaluation.js";
import type { Overview } from "../../src/schemas/inspection.js";
import { isTerminal } from "../../src/schemas/states.js";
import { reasonInWords } from "../../src/scoring/reasons.js";
import { formatReward } from "../../src/wording/wording.js";
import { get, rolloutPath } from "../api.js";
import { useLive } from "../live.js";
import { go, linkTo, type Place } from "../location.js";
import { Empty, NONE, Pending } from "../parts/basics.js";
import { Choice } from "../parts/choice.js";
import { Table } from "../parts/table.js";

type Task = Grid["tasks"][number];
type Cell = Task["cells"][number];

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
export function TasksView({ overview, query }: { overview: Overview; query: Place["query"] }): VNode {
  const run = query.run ?? overview.selected?.name;
  const grid = useLive<Grid>(JSON.stringify([run, query.first]), {
    load: () => get("grid", { run, first: query.first }),
  });
  const { tasks, samples = 1, next } = grid.data ?? {};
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
        {tasks?.length === 0 && <Empty>There are none here.</Empty>}
        {!!tasks?.length && (
          <Table
            rows={tasks}
            keyOf={({ index }) => index}
            columns={[
              { title: "Task", kind: "number", cell: ({ index }) => index },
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
                      cell: (task: Task) => <PairLink cells={task.cells} run={run} />,
                    },
                  ]
                : []),
            ]}
          />
        )}
      </section>
      <nav class="pages" aria-label="Pages">
        {query.first && <a href={linkTo("tasks", { run })}>← First page</a>}
        {next != null && <a href={linkTo("tasks", { run, first: next })}>Next page →</a>}
      </nav>
    </>
  );
}

const Cells = ({
  task: { cells, index },
  run,
  samples,
}: {
  task: Task;
  run?: string;
  samples: number;
}): VNode => (
  <div class="cells" style={{ "--samples": Math.min(cells.length, 16) }}>
    {cells.map((cell, sample) => {
      const result = [
        formatReward(cell.score) ?? KINDS[kindOf(cell)],
        cell.reason && reasonInWords(cell.reason),
      ];
      const label = `Task ${index}, sample ${sample}: ${result.filter(Boolean).join("; ")}`;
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
    {cells.length === 64 && samples > cells.length && (
      <a href={linkTo("rollouts", { run, task: index })}>…</a>
    )}
  </div>
);

function PairLink({ cells, run }: { cells: Cell[]; run?: string }): VNode | null {
  const [best, ...rest] = cells
    .filter(({ score }) => score !== null)
    .sort((a, b) => (b.score ?? 0) - (a.score ?? 0));
  const worst = rest.at(-1);
  return best && worst ? <a href={linkTo("pair", { run, a: best.id, b: worst.id })}>Side by side</a> : null;
}
