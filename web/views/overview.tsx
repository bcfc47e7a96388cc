import type { VNode } from "preact";
import type { Overview } from "../../src/rollout/inspection.js";
import type { RunSummary } from "../../src/rollout/summary.js";
import { formatReward, SILENT_AFTER_SECONDS } from "../../src/rollout/wording.js";
import { linkTo, type Place } from "../location.js";
import { Progress } from "../parts/bars.js";
import { ago, Badge, Card, Empty, NONE, number } from "../parts/basics.js";
import { Table } from "../parts/table.js";
import { Run, timeLeft } from "./run.js";

export function OverviewView({ overview, place }: { overview: Overview; place: Place }): VNode {
  const { selected, runs } = overview;
  const run = runs.find(({ name }) => name === selected?.name);
  return (
    <>
      {run && selected ? (
        <Run run={run} detail={selected} overview={overview} window={place.query.window} />
      ) : (
        <Welcome />
      )}
      {runs.length > 1 && <Runs runs={runs} selected={run} />}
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

const Runs = ({ runs, selected }: { runs: RunSummary[]; selected: RunSummary | undefined }): VNode => (
  <Card title="Runs">
    <Table
      rows={runs}
      keyOf={({ name }) => name}
      isSelected={(run) => run === selected}
      columns={[
        { title: "Run", cell: ({ name }) => <a href={linkTo("", { run: name })}>{name}</a> },
        { title: "Status", cell: (run) => <Badge state={run.status} /> },
        { title: "Progress", kind: "fill", cell: (run) => <Progress run={run} /> },
        {
          title: "Finished",
          kind: "number",
          cell: (run) => `${number(run.succeeded + run.failed)} of ${number(run.total)}`,
        },
        { title: "Failed", kind: "number", cell: ({ failed }) => number(failed) },
        {
          title: "Mean reward",
          kind: "number",
          cell: ({ mean_reward }) => formatReward(mean_reward) ?? NONE,
        },
        { title: "Time left", kind: "number", cell: timeLeft },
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
          { title: "Id", kind: "fill", cell: ({ id }) => <span class="id muted">{id}</span> },
          { title: "Runner", cell: ({ runner }) => runner },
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
