// The stream to one container of a pod that has started.
import { retryDelayMs } from "../../controller/retry.js";
import type { Api } from "../../kubernetes/api.js";
import { exec } from "../../kubernetes/exec.js";
import { messageOf } from "../../scope/message.js";
import type { RunningSandbox } from "../engine.js";
import { INSIDE } from "../layout.js";
import { type Connection, PATIENCE_MS } from "../stream/frames.js";
import { containerAt } from "./manifest.js";
import { lastWordsIn, type PodState } from "./pod-state.js";
import type { FollowedPod } from "./pods.js";

export async function connect(
  api: Api,
  pod: FollowedPod,
  index: number,
  signal: AbortSignal,
): Promise<Omit<RunningSandbox, "stop">> {
  const state = (): PodState => pod.states[index] as PodState;
  const isOver = (): boolean => state().is === "over";
  let current: Connection | undefined;
  let failures = 0;
  async function attach(): Promise<Connection | undefined> {
    if (isOver()) return undefined;
    try {
      current = await exec(api, pod.name, containerAt(index), [INSIDE.program, "attach"]);
      failures = 0;
      return current;
    } catch (error) {
      await pod.until(isOver, retryDelayMs(++failures));
      throw error;
    }
  }
  // The first process waits no longer than this for its owner.
  const endsAt = performance.now() + PATIENCE_MS;
  while (!current) {
    signal.throwIfAborted();
    if (isOver()) throw new Error(lastWordsOfStart(state()));
    await attach().catch((error) => {
      if (performance.now() > endsAt) throw new Error(`its pod cannot be reached: ${messageOf(error)}`);
    });
  }
  // A node that is gone closes no connection.
  void pod.until(isOver).then(() => current?.stdout.destroy());
  return {
    connection: current,
    attach,
    get ended() {
      return pod.until(isOver, 0).then(() => lastWordsOfStart(state()));
    },
    loss() {
      const now = state();
      return now.is === "over" ? now.loss : undefined;
    },
  };
}

/** Its log may begin with the first process's greeting. */
const lastWordsOfStart = (state: PodState): string =>
  lastWordsIn(state)
    .replace(/^reins\/1\n\0*/, "")
    .trim()
    .split("\n")
    .slice(-2)
    .join("; ");
