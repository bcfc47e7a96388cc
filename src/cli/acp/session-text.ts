import type { SessionDetail, SessionState, SessionSummary } from "../../schemas/session.js";
import { formatBytes, formatDuration } from "../../wording/figures.js";
import { shortId } from "../../wording/rollout.js";
import { printable } from "../printable.js";
import { type Colour, factLines, table } from "../table.js";

const COLOURS: Partial<Record<SessionState, Colour>> = {
  busy: "cyan",
  "cleanup-failed": "red",
  closed: "dim",
  evicted: "dim",
};

const idleFor = ({ state, last_active_at }: SessionSummary): string | null =>
  state === "idle" || state === "evicted"
    ? formatDuration(Math.max(Date.now() - 1000 * last_active_at, 0))
    : null;

const memoryOf = ({ memory_bytes }: { memory_bytes: number | null }): string | null =>
  memory_bytes === null ? null : formatBytes(memory_bytes);

export const sessionsTable = (sessions: readonly SessionSummary[]): string =>
  table(sessions, [
    { title: "ID", value: ({ id }) => shortId(id) },
    { title: "AGENT", value: ({ agent }) => agent },
    { title: "STATE", value: ({ state }) => state, colour: ({ state }) => COLOURS[state] },
    { title: "IDLE", value: idleFor, isNumeric: true },
    { title: "MEMORY", value: memoryOf, isNumeric: true },
    { title: "FOLDER", value: ({ cwd }) => cwd },
    { title: "NOTE", value: ({ error, protections }) => error ?? protections.join(", ") },
  ]);

export function sessionText(session: SessionDetail): string {
  const { outcome, processes } = session;
  const facts = {
    Session: session.id,
    Agent: session.agent,
    Folder: session.cwd,
    State: session.state,
    "Idle for": idleFor(session),
    "Protected by": session.protections.join(", "),
    Memory: memoryOf(session),
    Outcome: outcome && `${outcome.cause}; leftovers stopped: ${outcome.leftovers ?? "unknown"}`,
  };
  const processTable = table<SessionDetail["processes"][number]>(processes, [
    { title: "PID", value: ({ pid }) => pid, isNumeric: true },
    { title: "PARENT", value: ({ parent_pid }) => parent_pid, isNumeric: true },
    { title: "MEMORY", value: memoryOf, isNumeric: true },
    { title: "CPU", value: ({ cpu_ms }) => formatDuration(cpu_ms), isNumeric: true },
    { title: "NAME", value: ({ name }) => name },
  ]);
  const error = session.error && `${printable(session.error)}\n`;
  return [factLines(facts, 14), error, processes.length > 0 && processTable].filter(Boolean).join("\n");
}
