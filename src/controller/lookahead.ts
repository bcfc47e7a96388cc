import { pause } from "../scope/deadline.js";
import { deferred } from "../scope/deferred.js";
import type { ControllerReport } from "../scoring/evidence.js";
import type { Preparer, Queue, Ticket } from "./ports.js";

const TASKS_AHEAD_MIN = 8;
/** The samples of a task share its images, so several rollouts are looked at for each task. */
const ROLLOUTS_A_TASK = 32;
const LOOK_MS = 1000;

interface Upcoming {
  task: string;
  state: "preparing" | "ready" | "claimed";
  /** Aborted to let go of what was prepared. */
  wanted: AbortController;
}

/**
 * A queue that offers a rollout only once its images are ready, or have failed, so that no slot waits for one. It keeps
 * the next tasks in preparation while the slots are busy.
 */
export function lookingAhead(queue: Queue, preparer: Preparer | undefined, slots: number): Queue {
  const preview = queue.preview?.bind(queue);
  if (!preparer || !preview) return queue;
  const tasksMax = Math.max(TASKS_AHEAD_MIN, slots);
  const upcoming = new Map<string, Upcoming>();
  let [becameReady, hasRoom] = [deferred(), new AbortController()];
  let looking: "idle" | "going on" | { failure: unknown } = "idle";

  const idsIn = (...states: Upcoming["state"][]): string[] =>
    [...upcoming].flatMap(([id, { state }]) => (states.includes(state) ? id : []));

  function drop(id: string): void {
    upcoming.get(id)?.wanted.abort();
    upcoming.delete(id);
  }

  /** Waits while the queue is empty. */
  async function look(signal: AbortSignal): Promise<Set<string>> {
    const kept = idsIn("preparing", "ready");
    const ahead = { kept, note: kept.length > 0 ? (preparer?.progress() ?? null) : null };
    return new Set(await queue.offers(tasksMax * ROLLOUTS_A_TASK, signal, ahead));
  }

  async function follow(offered: ReadonlySet<string>, signal: AbortSignal): Promise<void> {
    for (const id of idsIn("preparing", "ready")) if (!offered.has(id)) drop(id);
    const tasks = new Set(idsIn("preparing", "ready").map((id) => upcoming.get(id)?.task));
    for (const id of offered) {
      if (tasks.size >= tasksMax || signal.aborted) return;
      const claim = upcoming.has(id) ? undefined : await preview?.(id);
      if (!claim) continue;
      const next: Upcoming = {
        task: claim.rollout.input.text,
        state: "preparing",
        wanted: new AbortController(),
      };
      tasks.add(next.task);
      upcoming.set(id, next);
      // The gateway is told at once what is kept, before another controller fetches the same.
      hasRoom.abort();
      void preparer?.prepare(claim, next.wanted.signal).then(() => {
        next.state = "ready";
        becameReady.resolve();
      });
    }
  }

  async function keepLooking(signal: AbortSignal): Promise<void> {
    const stop = (): void => hasRoom.abort();
    signal.addEventListener("abort", stop);
    try {
      while (!signal.aborted) {
        hasRoom = new AbortController();
        const offered = await look(signal);
        await follow(offered, signal);
        if (offered.size > 0) await pause(LOOK_MS, hasRoom.signal);
      }
    } catch (failure) {
      looking = { failure };
    }
    signal.removeEventListener("abort", stop);
    if (signal.aborted) for (const id of idsIn("preparing", "ready")) drop(id);
    becameReady.resolve();
  }

  return {
    async offers(count, signal) {
      if (typeof looking === "object") {
        const { failure } = looking;
        looking = "idle";
        throw failure;
      }
      if (looking === "idle") {
        looking = "going on";
        void keepLooking(signal);
      }
      becameReady = deferred();
      if (idsIn("ready").length === 0 && !signal.aborted) await becameReady.promise;
      return idsIn("ready").slice(0, count);
    },
    async claim(ticket: Ticket) {
      const next = upcoming.get(ticket.id);
      if (next) next.state = "claimed";
      const claim = await queue.claim(ticket);
      if (!claim) drop(ticket.id);
      hasRoom.abort();
      return claim;
    },
    async report(ticket: Ticket, report: ControllerReport) {
      drop(ticket.id);
      return queue.report(ticket, report);
    },
    held: (ticket) => queue.held(ticket),
    watch: (ticket, onRevoked) => queue.watch(ticket, onRevoked),
  };
}
