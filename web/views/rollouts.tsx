import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { Overview, RolloutPage, RolloutSummary, SORTS } from "../../src/schemas/inspection.js";
import { STATES } from "../../src/schemas/states.js";
import { CUT_SHORT, isAmong, reasonInWords } from "../../src/scoring/reasons.js";
import { formatReward } from "../../src/wording/figures.js";
import { statusInWords, taskInWords, whyInWords } from "../../src/wording/rollout.js";
import { get, type Query } from "../api.js";
import { useFilledPage, versionOf } from "../filled-page.js";
import { type Address, go, linkTo } from "../location.js";
import { Shares } from "../parts/bars.js";
import { ago, Badge, Card, duration, Empty, NONE, Pending, RolloutLink } from "../parts/basics.js";
import { Choice } from "../parts/choice.js";
import { type Column, Table } from "../parts/table.js";

const PAGE_LENGTH = 50;
const SORT_LABELS: Record<(typeof SORTS)[number], string> = {
  newest: "Newest first",
  oldest: "Oldest first",
  longest: "Longest first",
  "lowest-reward": "Lowest score first",
  "highest-reward": "Highest score first",
};

export function RolloutsView({ overview, address }: { overview: Overview; address: Address }): VNode {
  const { selected, now } = overview;
  const isQueue = overview.runs.find(({ name }) => name === selected?.name)?.created_at === null;
  // A run queues everything at its start, so its newest rollouts are the ones with nothing to show.
  const sort = isQueue ? "newest" : "oldest";
  const query: Address["query"] = { sort, run: selected?.name, ...address.query };
  const linkWith = (changes: Query): string =>
    linkTo("rollouts", { ...query, cursor: undefined, ...changes });
  const list = useFilledPage(JSON.stringify(query), versionOf(selected), PAGE_LENGTH, (cursor, limit) =>
    get<RolloutPage>("rollouts", { ...query, cursor: cursor ?? query.cursor, limit }),
  );
  const choice = (name: string, label: string, options: (string | [string, string])[]): VNode => {
    // A task, a reason and a last line belong to one run, and the last two to one state.
    const dropped =
      name === "run" || name === "state"
        ? { reason: undefined, pattern: undefined, interrupted: undefined }
        : {};
    const onChoose = (value: string): void =>
      go(
        linkWith({ [name]: value, ...dropped, ...(name === "run" && { task: undefined, step: undefined }) }),
      );
    return <Choice label={label} value={query[name]} options={options} onChoose={onChoose} />;
  };
  const causes = new Set(
    [...(selected?.causes.map(({ cause }) => cause || "none") ?? []), query.cause ?? ""].filter(Boolean),
  );
  const isFiltered = [
    "state",
    "cause",
    "reason",
    "search",
    "unconfirmed",
    "pattern",
    "task",
    "step",
    "replaced",
    "interrupted",
  ].some((name) => query[name] !== undefined);
  const reasons = selected?.reasons.filter(({ reason }) => !isAmong(CUT_SHORT, reason)) ?? [];

  return (
    <>
      <div class="title">
        <h1>Rollouts</h1>
        {query.unconfirmed && <Badge state="unconfirmed" />}
        {query.replaced && <Badge state="earlier tries" />}
        {query.interrupted === "true" && <Badge state="interrupted" />}
        {query.task && (
          <span class="badge">
            task {taskInWords(list.data?.items[0] ?? { index: null, task_name: query.task })}
          </span>
        )}
        {query.step && <Badge state={`step ${query.step}`} />}
        {query.pattern && <Badge state="one last line" />}
        {!query.replaced && !!selected?.replaced && (
          <a href={linkTo("rollouts", { run: query.run, replaced: "true" })}>Earlier tries</a>
        )}
        {isFiltered && <a href={linkTo("rollouts", { run: query.run })}>Clear filters</a>}
      </div>
      <div class="filters">
        <SearchBox text={query.search} onSearch={(text) => go(linkWith({ search: text }))} />
        {overview.runs.length > 1 &&
          choice(
            "run",
            "Run",
            overview.runs.map(({ name }) => name),
          )}
        {choice("state", "State", [["", "Any state"], ...STATES])}
        {choice("cause", "Cause", [["", "Any cause"], ...causes])}
        {choice("sort", "Order", Object.entries(SORT_LABELS))}
      </div>
      {reasons.length > 0 && !query.replaced && (query.state ?? "failed") === "failed" && (
        <Card title="Failures by reason">
          <Shares
            shares={reasons.map(({ reason, fault, count }) => ({
              label: `${reasonInWords(reason)}${fault === "infrastructure" ? " (no score)" : ""}`,
              count,
              // With no other filter, so that the list is as long as the count says.
              href: linkTo("rollouts", {
                run: query.run,
                sort: query.sort,
                ...(reason === query.reason ? {} : { state: "failed", reason }),
              }),
              isBad: true,
              isSelected: reason === query.reason,
            }))}
          />
        </Card>
      )}
      <section class="card" aria-label="Rollouts">
        {!list.data && <Pending {...list} />}
        {!!list.data?.items.length && (
          <Table
            rows={list.data.items}
            keyOf={({ id }) => id}
            columns={columns(now).filter(({ title }) => !/^(Task|Sample)$/.test(title) || !isQueue)}
          />
        )}
        {list.data?.isSearching && <Empty>Searching…</Empty>}
        {list.data?.items.length === 0 && !list.data.isSearching && (
          <Empty>
            {isFiltered ? "No rollout matches." : "There are none here."}{" "}
            {isQueue && "A trainer deletes rollouts once it has read them."}
          </Empty>
        )}
      </section>
      <nav class="pages" aria-label="Pages">
        {query.cursor && <a href={linkWith({})}>← First page</a>}
        {list.data?.cursor && !list.data.isSearching && (
          <a href={linkWith({ cursor: list.data.cursor })}>Next page →</a>
        )}
      </nav>
    </>
  );
}

function SearchBox({ text = "", onSearch }: { text?: string; onSearch(text: string): void }): VNode {
  const [typed, setTyped] = useState(text);
  useEffect(() => setTyped(text), [text]);
  const type = (value: string): void => {
    setTyped(value);
    if (value === "" && text !== "") onSearch("");
  };
  const submit = (event: Event): void => {
    event.preventDefault();
    onSearch(typed.trim());
  };
  return (
    <form onSubmit={submit}>
      <input
        type="search"
        aria-label="Search"
        placeholder="Search ids, inputs, errors and output  ( / )"
        value={typed}
        onInput={({ currentTarget }) => type(currentTarget.value)}
      />
    </form>
  );
}

const columns = (now: number): Column<RolloutSummary>[] => [
  { title: "Rollout", cell: ({ id, run }) => <RolloutLink id={id} run={run} /> },
  { title: "Task", cell: (row) => taskInWords(row) ?? NONE },
  {
    title: "Sample",
    isMinor: true,
    kind: "number",
    cell: (row) => (
      <>
        {row.sample}
        {(row.try ?? 1) > 1 || row.is_replaced ? <small class="muted"> (try {row.try})</small> : null}
      </>
    ),
  },
  {
    title: "Status",
    cell: (row) => (
      <>
        <Badge state={statusInWords(row)} />{" "}
        {row.status === "running" && <small class="muted">{row.stage}</small>}
      </>
    ),
  },
  { title: "Cause", isMinor: true, cell: ({ cause }) => cause ?? NONE },
  {
    title: "Why, or its input",
    isMinor: true,
    kind: "fill",
    cell: (row) => whyInWords(row) ?? <span class="muted">{row.input_preview}</span>,
  },
  { title: "Score", kind: "number", cell: ({ score }) => formatReward(score) ?? NONE },
  { title: "Duration", isMinor: true, kind: "number", cell: ({ elapsed_ms }) => duration(elapsed_ms) },
  {
    title: "Changed",
    isMinor: true,
    kind: "number",
    cell: (row) => <span class="muted">{ago(row.finished_at ?? row.started_at ?? row.created_at, now)}</span>,
  },
];
