import type { VNode } from "preact";
import type { Overview } from "../../src/schemas/inspection.js";
import { failedIn, type RunSummary } from "../../src/schemas/summary.js";
import { formatTime } from "../../src/wording/figures.js";
import { SILENT_AFTER_SECONDS } from "../../src/wording/run.js";
import { type Address, linkTo } from "../location.js";
import { Progress } from "../parts/bars.js";
import { ago, Badge, Card, Empty, NONE, number } from "../parts/basics.js";
import { Mean, nameOfMean, Scored } from "../parts/figures.js";
import { Table } from "../parts/table.js";
import { saved } from "../saved.js";
import { Jobs } from "./job.js";
import { Run, timeLeft } from "./run.js";

export function OverviewView({ overview, address }: { overview: Overview; address: Address }): VNode {
  const { selected, runs } = overview;
  return (
    <>
      {overview.jobs.length > 0 && <Jobs jobs={overview.jobs} />}
      {runs.length > 1 && <Runs runs={runs} selected={selected?.name} hasOlder={overview.has_older_runs} />}
      {selected ? <Run run={selected} overview={overview} window={address.query.window} /> : <Welcome />}
      {(overview.controllers.length > 0 || overview.proxy.inflight !== null) && <Controllers {...overview} />}
    </>
  );
}

const Welcome = (): VNode => (
  <div class="welcome">
    <h1>No rollouts yet</h1>
    <p>They appear here as soon as a trainer queues some, or you start a run on this state folder:</p>
    <pre>reins run tasks.jsonl -- python agent.py</pre>
  </div>
);

const Runs = ({
  runs,
  selected,
  hasOlder,
}: {
  runs: RunSummary[];
  selected: string | undefined;
  hasOlder: boolean;
}): VNode => (
  <Card
    title="Runs"
    aside={
      <>
        {hasOlder && <a href={linkTo("", { run: selected, runs: 4 * runs.length })}>Show older runs</a>}
        {(!saved || saved.comparison) && <a href={linkTo("compare", { run: selected })}>Compare two</a>}
      </>
    }
  >
    <Table
      isShort
      rows={runs}
      keyOf={({ name }) => name}
      isSelected={({ name }) => name === selected}
      columns={[
        { title: "Run", cell: ({ name }) => <a href={linkTo("", { run: name })}>{name}</a> },
        { title: "Status", isMinor: true, cell: (run) => <Badge state={run.status} /> },
        { title: "Model", isMinor: true, kind: "whole", cell: ({ model }) => model ?? NONE },
        {
          title: "Agent",
          isMinor: true,
          kind: "fill",
          cell: ({ agent, regrades }) => (
            <span class="muted">{regrades === null ? agent : `regrades ${regrades}`}</span>
          ),
        },
        { title: "Progress", isMinor: true, cell: (run) => <Progress run={run} /> },
        { title: "Failed", isMinor: true, kind: "number", cell: (run) => number(failedIn(run)) },
        { title: "Scored", isMinor: true, kind: "number", cell: (run) => <Scored {...run} /> },
        // A rate and a reward cannot be compared, so each has a column of its own.
        ...Array.from(new Set(runs.filter(({ mean }) => mean !== null).map(nameOfMean)), (title) => ({
          title,
          kind: "number" as const,
          cell: (run: RunSummary) => (nameOfMean(run) === title ? <Mean {...run} /> : NONE),
        })),
        {
          title: "Started",
          isMinor: true,
          kind: "number",
          cell: (run) => (
            <span class="muted">
              {run.seconds_left
                ? `${timeLeft(run)} left`
                : run.created_at
                  ? formatTime(run.created_at).slice(5, -3)
                  : NONE}
            </span>
          ),
        },
      ]}
    />
  </Card>
);

const Controllers = ({ controllers, now }: Overview): VNode => (
  <Card title="Controllers">
    {controllers.length === 0 ? (
      <Empty>
        None has been in touch. Queued rollouts wait for <code>reins controller</code>.
      </Empty>
    ) : (
      <Table
        rows={controllers}
        keyOf={({ id }) => id}
        columns={[
          { title: "Host", cell: ({ host }) => host },
          { title: "Id", isMinor: true, kind: "fill", cell: ({ id }) => <span class="id muted">{id}</span> },
          { title: "Runner", isMinor: true, cell: ({ runner }) => runner },
          { title: "Recipes", cell: ({ recipes }) => recipes.map(({ name }) => name).join(", ") || NONE },
          { title: "Slots in use", kind: "number", cell: ({ running, slots }) => `${running} of ${slots}` },
          {
            title: "Last contact",
            kind: "number",
            cell: ({ last_contact }) => (
              <>
                {now - last_contact > SILENT_AFTER_SECONDS && <Badge state="silent" />}{" "}
                {ago(last_contact, now)}
              </>
            ),
          },
        ]}
      />
    )}
  </Card>
);
