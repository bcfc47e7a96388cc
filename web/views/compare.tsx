import type { ComponentChildren, VNode } from "preact";
import type { ComparedRun, Comparison } from "../../src/schemas/evaluation.js";
import type { RunSummary } from "../../src/schemas/summary.js";
import { comparisonInWords, measureOf, spendingOf } from "../../src/wording/comparison.js";
import { counted, formatReward, formatScore, formatTime, signed } from "../../src/wording/figures.js";
import { taskInWords } from "../../src/wording/rollout.js";
import { type ApiError, get } from "../api.js";
import { versionOf } from "../filled-page.js";
import { useLive } from "../live.js";
import { type Address, go, linkTo } from "../location.js";
import { Badge, Card, Empty, Facts, NONE, number, Pending } from "../parts/basics.js";
import { Choice } from "../parts/choice.js";
import { Mean, nameOfMean, passFacts, Scored } from "../parts/figures.js";
import { Table } from "../parts/table.js";
import { saved } from "../saved.js";

export function CompareView({ runs, query }: { runs: RunSummary[]; query: Address["query"] }): VNode {
  const names = [...new Set([...runs.map(({ name }) => name), query.a, query.b])].filter(
    (name) => name !== undefined,
  );
  // The chosen run and its neighbour, the older first.
  const first = Math.min(Math.max(names.indexOf(query.run ?? ""), 0), Math.max(names.length - 2, 0));
  const fixed = saved?.comparison;
  const source = runs.find(({ name }) => name === query.run)?.regrades ?? undefined;
  const a = fixed?.a.name ?? query.a ?? source ?? names[first + 1];
  const b = fixed?.b.name ?? query.b ?? (source ? query.run : names[first]);
  const on = fixed?.on ?? query.on;
  const choose = (changes: Address["query"]): void =>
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
        <h1>{fixed ? `${a} and ${b}` : "Compare"}</h1>
        {!fixed && (
          <>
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
          </>
        )}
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
  // It reads both runs whole, so it is asked again only once one of them has changed. A refusal may pass with that too.
  const version = sides.map(versionOf).join();
  const answer = useLive<{ version: string; comparison?: Comparison; refusal?: ApiError }>(
    JSON.stringify(query),
    {
      load: async (last) =>
        last?.version === version
          ? last
          : get<Comparison>("compare", query, Infinity).then(
              (comparison) => ({ version, comparison }),
              (refusal: ApiError) =>
                (refusal.status ?? 500) < 500 ? { version, refusal } : Promise.reject(refusal),
            ),
    },
  );
  const { comparison, refusal } = answer.data ?? {};
  return (
    <>
      <section class="card headline" aria-label="Difference">
        {comparison ? <Difference {...comparison} /> : <Pending error={refusal ?? answer.error} />}
        {comparison && sides.some(({ is_live }) => is_live) && (
          <p class="notice">A run is still going on, so these figures will change.</p>
        )}
      </section>
      <div class="columns two">
        <Card title="The two runs" aside="Each over all of its tasks">
          <SideBySide sides={comparison ? [comparison.a, comparison.b] : sides} />
        </Card>
        <div class="stack">
          <Card title="What differs">
            {comparison ? <Differences {...comparison} /> : <Empty>{NONE}</Empty>}
          </Card>
          {comparison && comparison.changed.length > 0 && <Changed {...comparison} />}
        </div>
      </div>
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
          "Tasks scored in both": (
            <>
              {number(tasks)}{" "}
              {only_in_a + only_in_b > 0 && <small>{number(only_in_a + only_in_b)} in only one</small>}
            </>
          ),
          "A, on those tasks": formatScore(comparison.mean_a, measure),
          "B, on those tasks": formatScore(comparison.mean_b, measure),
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
          Better: number(better),
          Worse: number(worse),
        }}
      />
    </>
  );
}

function SideBySide({ sides }: { sides: (RunSummary | ComparedRun)[] }): VNode {
  const facts = sides.map(
    (run): Record<string, ComponentChildren> => ({
      Run: <a href={linkTo("", { run: run.name })}>{run.name}</a>,
      Status: <Badge state={run.status} />,
      [nameOfMean(run)]: <Mean {...run} />,
      Scored: <Scored {...run} />,
      ...passFacts(run),
      "Failed by the agent": number(run.agent_faults),
      ...("usage" in run && spendingOf(run)),
      Model: run.model,
      Started: run.created_at && formatTime(run.created_at),
    }),
  );
  return (
    <Table
      rows={Object.keys(Object.assign({}, ...facts)).filter((label) =>
        facts.some((side) => side[label] != null),
      )}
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
        { title: "Task", cell: ({ a, task_name }) => taskInWords({ ...a, task_name }) },
        { title: "A", kind: "number", cell: ({ a }) => formatReward(a.mean) },
        {
          title: "B",
          kind: "number",
          cell: ({ b, difference }) => (
            <span class={difference > 0 ? "text-good" : "text-bad"}>
              {difference > 0 ? "↑" : "↓"} {formatReward(b.mean)}
            </span>
          ),
        },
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
