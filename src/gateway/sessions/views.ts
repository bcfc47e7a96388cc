import type { SessionDetail, SessionSummary } from "../../schemas/session.js";
import type { ResourceSample, Session } from "../../sessions/index.js";
import { outcomeToJson } from "../../tree/outcome.js";

export interface Listing {
  session: Session;
  agent: string;
  createdAt: number;
}

export function summaryOf({ session, agent, createdAt }: Listing): SessionSummary {
  const { id, cwd, state, error, outcome, protections, lastActiveAt } = session;
  return {
    id,
    agent,
    cwd,
    state,
    error: error?.message ?? null,
    outcome: outcome ? outcomeToJson(outcome) : null,
    protections: [...protections],
    created_at: createdAt / 1000,
    last_active_at: lastActiveAt / 1000,
    memory_bytes: currentSample(session)?.memoryBytes ?? null,
  };
}

export function detailOf(listing: Listing): SessionDetail {
  const { session } = listing;
  return {
    ...summaryOf(listing),
    processes: (currentSample(session)?.processes ?? []).map((process) => ({
      pid: process.pid,
      parent_pid: process.parentPid,
      start_time: process.startTime,
      name: process.name,
      memory_bytes: process.memoryBytes,
      cpu_ms: process.cpuMs,
    })),
    history: session
      .history()
      .map(({ at, state, memoryBytes, cpuMs, processes, truncated, unavailable }) => ({
        at: at / 1000,
        state,
        memory_bytes: memoryBytes,
        cpu_ms: cpuMs,
        processes: processes.length,
        truncated,
        unavailable,
      })),
  };
}

/** The last sample of a session whose processes are gone tells of the past. */
function currentSample(session: Session): ResourceSample | undefined {
  return session.state === "evicted" || session.state === "closed" ? undefined : session.history().at(-1);
}
