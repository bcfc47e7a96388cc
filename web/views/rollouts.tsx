import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { Overview, RolloutPage, RolloutSummary, SORTS } from "../../src/schemas/inspection.js";
import { STATES } from "../../src/schemas/states.js";
import { reasonInWords } from "../../src/scoring/reasons.js";
import { formatReward } from "../../src/wording/wording.js";
import { get, type Query } from "../api.js";
import { useLive } from "../live.js";
import { go, linkTo, type Place } from "../location.js";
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

/** A search goes on, request by request, until the page is full or there is nothing left to search. */
interface Found extends RolloutPage {
  isSearching: boolean;
  wasSlow: boolean;
}

async function search(query: Query, found: Found | undefined): Promise<Found> {
  const sofar = found?.isSearching ? found : undefined;
  const limit = PAGE_LENGTH - (sofar?.items.length ?? 0);
  const page = await get<RolloutPage>("rollouts", { ...query, cursor: sofar?.cursor ?? query.cursor, limit });
  const items = [...(sofar?.items ?? []), ...page.items];
  return {
    items,
    cursor: page.cursor,
    isSearching: page.cursor !== null && items.length < PAGE_LENGTH,
    wasSlow: sofar !== undefined,
  };
}

export function RolloutsView({ overview, place }: { overview: Overview; place: Place }): VNode {
  const { selected, now } = overview;
  const isQueue = overview.runs.find(({ name }) => name === selected?.name)?.created_at === null;
  // A run queues everything at its start, so its newest rollouts are the ones with nothing to show.
  const sort = isQueue ? "newest" : "oldest";
  const query: Place["query"] = { sort, run: selected?.name, ...place.query };
  const linkWith = (changes: Query): string =>
    linkTo("rollouts", { ...query, cursor: undefined, ...changes });
  const list = useLive<Found>(JSON.stringify(query), {
    load: (found) => search(query, found),
    // A search that took many requests is not repeated every second.
    next: ({ isSearching, wasSlow }) => (isSearching ? "now" : wasSlow ? "never" : "later"),
  });
  const choice = (name: string, label: string, options: (string | [string, string])[]): VNode => {
    // A task, a reason and a last line belong to one run, and the last two to one state.
    const dropped = name === "run" || name === "state" ? { reason: undefined, pattern: undefined } : {};
    const onChoose = (value: string): void =>
      go(
        linkWith({ [name]: value, ...dropped, ...(name === "run" && { task: undefined, step: undefined }) }),
      );
    return <Choice label={label} value={query[name]} options={options} onChoose={onChoose} />;
  };
  const causes = new Set(
    [...(selected?.causes.map(({ cause }) => cause) ?? []), query.cause ?? ""].filter(Boolean),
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
  ].some((name) => query[name] !== undefined);
  const reasons = selected?.reasons ?? [];

  return (
    <>
      <div class="title">
        <h1>Rollouts</h1>
        {query.unconfirmed && <Badge state="unconfirmed" />}
        {query.replaced && <Badge state="earlier tries" />}
        {query.task && <Badge state={`task ${query.task}`} />}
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
              href: linkWith({
                state: "failed",
                pattern: undefined,
                reason: reason === query.reason ? undefined : reason,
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
  { title: "Task", kind: "number", cell: ({ index }) => index ?? NONE },
  {
    title: "Sample",
    isMinor: true,
    kind: "number",
    cell: (row) => (
      <>
        {(row.try ?? 1) > 1 || row.is_replaced ? <small class="muted">try {row.try} of </small> : null}
        {row.sample}
      </>
    ),
  },
  {
    title: "Status",
    cell: ({ status, stage }) => (
      <>
        <Badge state={status} /> {status === "running" && <small class="muted">{stage}</small>}
      </>
    ),
  },
  { title: "Cause", isMinor: true, cell: ({ cause }) => cause ?? NONE },
  {
    title: "Error or input",
    isMinor: true,
    kind: "fill",
    cell: ({ error, input_preview }) => error ?? <span class="muted">{input_preview}</span>,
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
