import type { ComponentChildren, VNode } from "preact";
import type { Comparison } from "../../src/schemas/evaluation.js";
import type { RunSummary } from "../../src/schemas/summary.js";
import {
  comparisonInWords,
  counted,
  formatReward,
  formatScore,
  formatTime,
  measureOf,
  signed,
} from "../../src/wording/wording.js";
import { get } from "../api.js";
import { useLive } from "../live.js";
import { go, linkTo, type Place } from "../location.js";
import { Badge, Card, Empty, Facts, NONE, number, Pending } from "../parts/basics.js";
import { Choice } from "../parts/choice.js";
import { Mean, passFacts, Scored } from "../parts/figures.js";
import { Table } from "../parts/table.js";

export function CompareView({ runs, query }: { runs: RunSummary[]; query: Place["query"] }): VNode {
  const names = runs.map(({ name }) => name);
  // The chosen run and its neighbour, the older first.
  const first = Math.min(Math.max(names.indexOf(query.run ?? ""), 0), Math.max(names.length - 2, 0));
  const [a, b] = [query.a ?? names[first + 1], query.b ?? names[first]];
  const { on } = query;
  const choose = (changes: Place["query"]): void =>
    go(linkTo("compare", { run: query.run, a, b, on, ...changes }));
  if (a === undefined || b === undefined) {
    return (
      <div class="welcome">
        <h1>Nothing to compare yet</h1>
        <p>
          Run the same tasks again with another agent, model or prompt. The two then stand side by side here.
        </p>
      </div>
    );
  }
  const sides = [a, b].flatMap((name) => runs.find((run) => run.name === name) ?? []);
  return (
    <>
      <div class="title">
        <h1>Compare</h1>
        <Choice label="Run A" value={a} options={names} onChoose={(name) => choose({ a: name })} />
        <span class="muted">with</span>
        <Choice label="Run B" value={b} options={names} onChoose={(name) => choose({ b: name })} />
        <input
          aria-label="Pair by"
          placeholder="Pair by a field"
          defaultValue={on}
          key={on}
          onChange={({ currentTarget }) => choose({ on: currentTarget.value.trim() })}
        />
      </div>
      <Paired query={{ a, b, on }} sides={sides} />
    </>
  );
}

function Paired({
  query,
  sides,
}: {
  query: Record<"a" | "b", string> & { on?: string };
  sides: RunSummary[];
}): VNode {
  // It reads both runs whole, so it is asked again only when one of them starts or stops.
  const subject = JSON.stringify([query, sides.map(({ status }) => status)]);
  const answer = useLive<Comparison>(subject, {
    load: () => get("compare", query, Infinity),
    next: () => "never",
    isRetried: false,
  });
  const comparison = answer.data;
  const shown = comparison ? [comparison.a, comparison.b] : sides;
  return (
    <>
      <section class="card headline" aria-label="Difference">
        {comparison ? <Difference {...comparison} /> : <Pending {...answer} />}
        {comparison && sides.some(({ is_live }) => is_live) && (
          <p class="notice">
            These are the figures of a moment: a run is still going on.{" "}
            <button type="button" onClick={answer.refresh}>
              Compare again
            </button>
          </p>
        )}
      </section>
      <div class="columns two">
        <Card title="The two runs">
          <SideBySide sides={shown} />
        </Card>
        <Card title="What differs">
          {comparison ? <Differences {...comparison} /> : <Empty>{NONE}</Empty>}
        </Card>
      </div>
      {comparison && comparison.changed.length > 0 && <Changed {...comparison} />}
    </>
  );
}

function Difference(comparison: Comparison): VNode {
  const {
    difference,
    standard_error,
    confidence_interval,
    tasks,
    better,
    worse,
    only_in_a,
    only_in_b,
    could_be_noise,
  } = comparison;
  const measure = measureOf(comparison);
  return (
    <>
      <p class="verdict">{comparisonInWords(comparison)}</p>
      <Facts
        facts={{
          "B minus A": (
            <span class={could_be_noise ? undefined : difference > 0 ? "text-good" : "text-bad"}>
              {signed(difference, measure)}{" "}
              {standard_error !== null && <small>± {formatScore(standard_error, measure)}</small>}
            </span>
          ),
          "95% interval": confidence_interval && (
            <small class="interval">
              {confidence_interval.map((end) => signed(end, measure)).join(" to ")}
            </small>
          ),
          "Tasks scored in both": (
            <>
              {number(tasks)}{" "}
              {only_in_a + only_in_b > 0 && <small>{number(only_in_a + only_in_b)} in only one</small>}
            </>
          ),
          Better: number(better),
          Worse: number(worse),
        }}
      />
    </>
  );
}

function SideBySide({ sides }: { sides: RunSummary[] }): VNode {
  const facts = sides.map(
    (run): Record<string, ComponentChildren> => ({
      Run: <a href={linkTo("", { run: run.name })}>{run.name}</a>,
      Status: <Badge state={run.status} />,
      Mean: <Mean {...run} />,
      Scored: <Scored {...run} />,
      ...passFacts(run),
      "Failed by the agent": number(run.agent_faults),
      Model: run.model,
      Started: run.created_at && formatTime(run.created_at),
    }),
  );
  return (
    <Table
      rows={Object.keys(Object.assign({}, ...facts))}
      keyOf={(label) => label}
      columns={[
        { title: "Figure", kind: "wrap", cell: (label) => <span class="muted">{label}</span> },
        ...facts.map((side, at) => ({
          title: "AB".charAt(at),
          kind: "wrap" as const,
          cell: (label: string) => side[label] ?? NONE,
        })),
      ]}
    />
  );
}

const shownValue = (value: unknown): VNode => (
  <code class="wrapped">
    {value === null ? NONE : typeof value === "string" ? value : JSON.stringify(value)}
  </code>
);

const Differences = ({ differences }: Comparison): VNode =>
  differences.length === 0 ? (
    <Empty>The two have the same recipe and model.</Empty>
  ) : (
    <Table
      rows={differences}
      keyOf={({ name }) => name}
      columns={[
        {
          title: "Setting",
          kind: "wrap",
          cell: ({ name, is_file }) => (is_file ? `${name} (its digest)` : name),
        },
        { title: "A", cell: ({ a }) => shownValue(a) },
        { title: "B", cell: ({ b }) => shownValue(b) },
      ]}
    />
  );

const Changed = ({ changed, better, worse, b: run }: Comparison): VNode => (
  <Card
    title="Tasks that changed"
    aside={
      changed.length < better + worse &&
      `The largest ${changed.length} of ${counted(better + worse, "change")}`
    }
  >
    <Table
      rows={changed}
      keyOf={({ a }) => a.rollout_id}
      columns={[
        { title: "Task", kind: "number", cell: ({ a }) => a.index },
        { title: "Change", cell: ({ difference }) => <Badge state={difference > 0 ? "better" : "worse"} /> },
        { title: "A", kind: "number", cell: ({ a }) => formatReward(a.mean) },
        { title: "B", kind: "number", cell: ({ b }) => formatReward(b.mean) },
        {
          title: "Input",
          isMinor: true,
          kind: "fill",
          cell: ({ input_preview }) => <span class="muted">{input_preview}</span>,
        },
        {
          title: "Rollouts",
          cell: ({ a, b }) => (
            <a href={linkTo("pair", { run: run.name, a: a.rollout_id, b: b.rollout_id })}>Side by side</a>
          ),
        },
      ]}
    />
  </Card>
);
