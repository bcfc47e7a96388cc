import type { VNode } from "preact";
import type { SessionDetail, SessionSummary } from "../../src/schemas/session.js";
import { formatBytes } from "../../src/wording/figures.js";
import { shortId } from "../../src/wording/rollout.js";
import { get, post, sessionPath } from "../api.js";
import { useLive } from "../live.js";
import { linkTo } from "../location.js";
import { Action, ago, Badge, Card, duration, Empty, Facts, NONE, Pending } from "../parts/basics.js";
import { Plot } from "../parts/plot.js";
import { Table } from "../parts/table.js";

/** Plotted in these, so that the axis gets round numbers. */
const MEBIBYTE = 2 ** 20;

const memory = (bytes: number | null): string => (bytes === null ? NONE : formatBytes(bytes));

export const SessionLink = ({ id }: { id: string }): VNode => (
  <a class="id" href={linkTo(sessionPath(id))}>
    {shortId(id)}
  </a>
);

function protectionOf({ state, protections }: SessionSummary): string {
  if (protections.length > 0) return protections.join("; ");
  return state === "idle" ? "Nothing: it may be evicted" : NONE;
}

function Ending({ session: { id, state } }: { session: SessionSummary }): VNode | null {
  const close = (force: boolean) => (): Promise<unknown> => post(`${sessionPath(id)}/close`, { force });
  if (state === "cleanup-failed") return <Action label="Retry" act={close(true)} />;
  return state === "closed" ? null : <Action label="Close" act={close(false)} />;
}

export const SessionsView = ({ sessions, now }: { sessions: SessionSummary[]; now: number }): VNode =>
  sessions.length === 0 ? (
    <div class="welcome">
      <h1>No sessions</h1>
      <p>A gateway hosts sessions of the coding agents that it is started with:</p>
      <pre>{'reins serve --acp-agent opencode="opencode acp"\nreins session new opencode'}</pre>
    </div>
  ) : (
    <>
      <div class="title">
        <h1>Sessions</h1>
      </div>
      <section class="card" aria-label="Sessions">
        <Table
          rows={sessions.toSorted((a, b) => Number(a.state === "closed") - Number(b.state === "closed"))}
          keyOf={({ id }) => id}
          columns={[
            { title: "Session", cell: ({ id }) => <SessionLink id={id} /> },
            { title: "Agent", cell: ({ agent }) => agent },
            { title: "State", cell: ({ state }) => <Badge state={state} /> },
            { title: "Folder", isMinor: true, cell: ({ cwd }) => cwd },
            {
              title: "Protected from eviction by",
              kind: "fill",
              cell: (session) =>
                session.error ? <span class="text-bad">{session.error}</span> : protectionOf(session),
            },
            { title: "Memory", kind: "number", cell: ({ memory_bytes }) => memory(memory_bytes) },
            {
              title: "Last active",
              kind: "number",
              cell: ({ last_active_at }) => <span class="muted">{ago(last_active_at, now)}</span>,
            },
            { title: "Action", kind: "number", cell: (session) => <Ending session={session} /> },
          ]}
        />
      </section>
    </>
  );

export function SessionView({ id, now }: { id: string; now: number }): VNode {
  const detail = useLive<SessionDetail>(id, { load: () => get(sessionPath(id)) });
  const session = detail.data;
  // The gateway also answers to the start of an id, which a link must not.
  if (detail.error?.status === 404 || (session && session.id !== id))
    return <Empty>This session is gone. Sessions end with their gateway.</Empty>;
  if (!session) return <Pending {...detail} />;
  const { history, processes } = session;
  const times = history.map(({ at }) => at);
  const cpuShares = history.map(({ at, cpu_ms }, index) => {
    const before = history[index - 1];
    return before?.cpu_ms == null || cpu_ms === null
      ? null
      : Math.max(cpu_ms - before.cpu_ms, 0) / 10 / (at - before.at);
  });
  return (
    <>
      <div class="title">
        <a href={linkTo("sessions")}>Sessions</a>
        <span class="muted">/</span>
        <h1 class="id">{session.id}</h1>
        <Badge state={session.state} />
        <Ending session={session} />
      </div>
      <section class="card" aria-label="Session">
        {session.error && <pre class="error">{session.error}</pre>}
        <Facts
          facts={{
            Agent: session.agent,
            Folder: session.cwd,
            Opened: ago(session.created_at, now),
            "Last active": ago(session.last_active_at, now),
            "Protected from eviction by": protectionOf(session),
          }}
        />
      </section>
      <div class="columns three">
        <Plot
          title="Memory"
          times={times}
          format={(mebibytes) => formatBytes(mebibytes * MEBIBYTE)}
          empty="No sample yet."
          lines={[
            {
              tone: "active",
              values: history.map(({ memory_bytes }) => memory_bytes && memory_bytes / MEBIBYTE),
            },
          ]}
        />
        <Plot
          title="CPU"
          times={times}
          format={(share) => `${Number(share.toPrecision(2))}%`}
          empty="This needs two samples."
          lines={[{ tone: "accent", values: cpuShares }]}
        />
        <Plot
          title="Process count"
          times={times}
          format={(count) => (Number.isInteger(count) ? String(count) : "")}
          empty="No sample yet."
          lines={[
            { tone: "good", values: history.map((sample) => (sample.unavailable ? null : sample.processes)) },
          ]}
        />
      </div>
      <Card title="Processes" aside={history.at(-1)?.truncated && `The first ${processes.length}`}>
        {processes.length === 0 ? (
          <Empty>
            {session.state === "closed" || session.state === "evicted"
              ? "Its processes have ended."
              : "None at its latest sample."}
          </Empty>
        ) : (
          <Table
            rows={processes}
            keyOf={({ pid, start_time }) => `${pid} ${start_time}`}
            columns={[
              { title: "Program", kind: "fill", cell: ({ name }) => name },
              { title: "Pid", kind: "number", cell: ({ pid }) => pid },
              { title: "Parent", kind: "number", cell: ({ parent_pid }) => parent_pid },
              { title: "Memory", kind: "number", cell: ({ memory_bytes }) => memory(memory_bytes) },
              { title: "CPU time", kind: "number", cell: ({ cpu_ms }) => duration(cpu_ms) },
            ]}
          />
        )}
      </Card>
    </>
  );
}
