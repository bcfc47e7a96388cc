import type { VNode } from "preact";
import type { Overview } from "../../src/schemas/inspection.js";
import type { RunSummary } from "../../src/schemas/summary.js";
import { formatScore, formatTime, SILENT_AFTER_SECONDS } from "../../src/wording/wording.js";
import { linkTo, type Place } from "../location.js";
import { Progress } from "../parts/bars.js";
import { ago, Badge, Card, Empty, NONE, number } from "../parts/basics.js";
import { Mean, Scored } from "../parts/figures.js";
import { Table } from "../parts/table.js";
import { Jobs } from "./job.js";
import { Run, timeLeft } from "./run.js";

export function OverviewView({ overview, place }: { overview: Overview; place: Place }): VNode {
  const { selected, runs } = overview;
  return (
    <>
      {overview.jobs.length > 0 && <Jobs jobs={overview.jobs} />}
      {selected ? <Run run={selected} overview={overview} window={place.query.window} /> : <Welcome />}
      {runs.length > 1 && <Runs runs={runs} selected={selected?.name} />}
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

const Runs = ({ runs, selected }: { runs: RunSummary[]; selected: string | undefined }): VNode => (
  <Card title="Runs" aside={<a href={linkTo("compare", { run: selected })}>Compare two</a>}>
    <Table
      rows={runs}
      keyOf={({ name }) => name}
      isSelected={({ name }) => name === selected}
      columns={[
        { title: "Run", cell: ({ name }) => <a href={linkTo("", { run: name })}>{name}</a> },
        { title: "Status", cell: (run) => <Badge state={run.status} /> },
        {
          title: "Agent and model",
          isMinor: true,
          kind: "fill",
          cell: ({ agent, model }) => <span class="muted">{[agent, model].filter(Boolean).join(" · ")}</span>,
        },
        { title: "Progress", isMinor: true, cell: (run) => <Progress run={run} /> },
        { title: "Failed", isMinor: true, kind: "number", cell: ({ failed }) => number(failed) },
        { title: "Scored", kind: "number", cell: (run) => <Scored {...run} /> },
        { title: "Mean", kind: "number", cell: (run) => <Mean {...run} /> },
        {
          title: "Best of k",
          isMinor: true,
          kind: "number",
          cell: ({ pass_at }) =>
            pass_at.slice(-1).map(({ k, chance }) => `pass@${k} ${formatScore(chance, "reward")}`)[0] ?? NONE,
        },
        {
          title: "Started",
          isMinor: true,
          kind: "number",
          cell: (run) => (
            <span class="muted">
              {run.seconds_left
                ? `${timeLeft(run)} left`
                : run.created_at
                  ? formatTime(run.created_at).slice(0, -3)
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
