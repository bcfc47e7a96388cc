import type { Clock } from "../scope/clock.js";
import { within } from "../scope/deadline.js";
import type { ProcessSample } from "../tree/sample.js";
import type { HostedSession } from "./hosted-session.js";
import type { Session } from "./session.js";

/** Under pressure, so few go at once that the next sweep can see whether it was enough. */
const EVICTIONS_UNDER_PRESSURE_MAX = 3;
const VETO_MS = 10_000;

export interface EvictionOptions {
  /** Evict a session that has been idle this long. */
  idleMs?: number;
  /** Asked at each sweep, with what all sessions use. While true, the longest idle go first, three a sweep. */
  isUnderPressure?(memoryBytes: number): boolean;
  /** The last word. To throw, or to take more than 10 s, is to refuse. */
  allow?(session: Session, descendants: readonly ProcessSample[]): boolean | Promise<boolean>;
}

/** Stops the agents of sessions that are doing nothing. The sessions stay, and start again when they are used. */
export class Evictor {
  readonly #considering = new Set<HostedSession>();
  #isRelieving = false;

  constructor(
    private readonly options: EvictionOptions,
    private readonly clock: Clock,
  ) {}

  sweep(sessions: readonly HostedSession[]): void {
    const { idleMs = Number.POSITIVE_INFINITY, isUnderPressure } = this.options;
    const kept: HostedSession[] = [];
    for (const session of sessions.filter(({ isClosing }) => !isClosing)) {
      if (session.state === "cleanup-failed") void stopAgentOf(session);
      else if (this.clock.now() - session.lastActiveAt >= idleMs) void this.#consider(session);
      else kept.push(session);
    }
    if (!this.#isRelieving && isUnderPressure?.(memoryOf(sessions))) void this.#relieve(kept);
  }

  async #relieve(sessions: readonly HostedSession[]): Promise<void> {
    this.#isRelieving = true;
    const stops: Promise<void>[] = [];
    for (const session of sessions.toSorted((a, b) => a.lastActiveAt - b.lastActiveAt)) {
      const eviction = await this.#consider(session);
      if (eviction && stops.push(eviction.stopped) === EVICTIONS_UNDER_PRESSURE_MAX) break;
    }
    await Promise.all(stops);
    this.#isRelieving = false;
  }

  /** Resolves once it has decided, with the stop if it began one. */
  async #consider(session: HostedSession): Promise<{ stopped: Promise<void> } | undefined> {
    const { instance, lastActiveAt } = session;
    const isUntouched = (): boolean =>
      session.instance === instance &&
      session.state === "idle" &&
      session.lastActiveAt === lastActiveAt &&
      session.protections.length === 0;
    if (this.#considering.has(session) || !isUntouched()) return undefined;
    this.#considering.add(session);
    try {
      const descendants = await quietDescendants(session);
      if (!descendants || !isUntouched() || !(await this.#isAllowed(session, descendants))) return undefined;
      // Anything may have begun while the host was being asked. From this check to the stop, nothing is awaited.
      if (!(await quietDescendants(session)) || !isUntouched()) return undefined;
      return { stopped: stopAgentOf(session) };
    } finally {
      this.#considering.delete(session);
    }
  }

  #isAllowed(session: Session, descendants: readonly ProcessSample[]): Promise<boolean> {
    const ask = async (): Promise<boolean> =>
      this.options.allow ? this.options.allow(session, descendants) : true;
    return within(VETO_MS, "The host's answer", ask(), this.clock).catch(() => false);
  }
}

/** A failure shows in the session's state, and the next sweep tries again. */
function stopAgentOf({ instance }: HostedSession): Promise<void> {
  return instance.stop({ cause: "completed" }).catch(() => {});
}

/** Samples afresh. Undefined if a descendant is at work, or that cannot be told. */
async function quietDescendants(session: HostedSession): Promise<ProcessSample[] | undefined> {
  const rootPid = session.instance.agent?.tree.pid ?? 0;
  const descendants = (await session.sample()).processes.filter(({ pid }) => pid !== rootPid);
  const isQuiet =
    session.samples.areDescendantsBusy(rootPid) === false && !descendants.some(({ isRunning }) => isRunning);
  return isQuiet ? descendants : undefined;
}

function memoryOf(sessions: readonly HostedSession[]): number {
  const live = sessions.filter(({ state }) => state !== "evicted");
  return live.reduce((sum, session) => sum + (session.history().at(-1)?.memoryBytes ?? 0), 0);
}
