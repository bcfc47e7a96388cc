// Waits until the cluster runs a pod, and tells what it waits for.
import { randomUUID } from "node:crypto";
import { retryDelayMs } from "../../controller/retry.js";
import { pause } from "../../scope/deadline.js";
import { InfrastructureError } from "../../scoring/infrastructure-error.js";
import type { EngineRequest } from "../engine.js";
import { PATIENCE_MS } from "../stream/frames.js";
import { type PodRequest, podOf, type Template } from "./manifest.js";
import type { PodState } from "./pod-state.js";
import type { FollowedPod, Pods } from "./pods.js";

/** For a node, a quota and an image together. */
const WAIT_MS_MAX = 60 * 60_000;
/** A kubelet tries a pull about five times in this while. */
const FAILING_MS_MAX = 3 * 60_000;
const FAILING = /^(Err|ImagePull|InvalidImage|CreateContainer|RunContainer|CrashLoop)/;
/** By then a pod that Reins cannot reach has ended by itself. */
export const REMOVAL_MS_MAX = PATIENCE_MS + 10_000;
/** A node that turns one away each time is given up after about 20 s. */
const PODS_MAX = 10;

export type Waiter = Pick<EngineRequest, "signal" | "onWait">;

/**
 * A pod that the cluster takes away before it runs is made again. A kubelet does so whenever it knows less than the
 * scheduler, such as of a new label or a freed processor. The caller must remove the pod, unless this throws.
 */
export async function startPod(
  pods: Pods,
  request: PodRequest,
  template: Template,
  waiter: Waiter,
): Promise<FollowedPod> {
  const endsAt = performance.now() + WAIT_MS_MAX;
  for (let count = 1; ; count++) {
    // An earlier pod of the same sandbox may still be leaving, also one from before a crash.
    const name = `${request.name}-${randomUUID().slice(0, 4)}`;
    const pod = pods.follow(name, 1 + (request.services?.length ?? 0));
    const create = (signal: AbortSignal): Promise<void> =>
      pods.create(pod, podOf({ ...request, name }, template), signal);
    try {
      await awaitStart(pod, create, waiter, endsAt - performance.now());
    } catch (error) {
      await pods.remove(pod, REMOVAL_MS_MAX);
      throw error;
    }
    const { state } = pod;
    if (state.is !== "over" || !state.isTakenAway || count === PODS_MAX) return pod;
    waiter.onWait(state.loss.message);
    await pods.remove(pod, REMOVAL_MS_MAX);
    await pause(retryDelayMs(count), waiter.signal);
  }
}

async function awaitStart(
  pod: FollowedPod,
  create: (signal: AbortSignal) => Promise<void>,
  { signal, onWait }: Waiter,
  timeoutMs: number,
): Promise<void> {
  const givenUp = new AbortController();
  const giveUpAfter = (ms: number): NodeJS.Timeout => setTimeout(() => givenUp.abort(), ms);
  const [timer, either] = [giveUpAfter(timeoutMs), AbortSignal.any([signal, givenUp.signal])];
  let failing: NodeJS.Timeout | undefined;
  let [reason, words] = ["", ""];
  const hasStarted = (state: PodState): boolean => {
    if (state.is !== "waiting") return true;
    const said = [state.reason, state.message].filter(Boolean).join(" — ");
    if (said && said !== words) onWait(said);
    [reason, words] = said ? [state.reason ?? "", said] : [reason, words];
    // Between two tries, it is only said to be starting.
    if (FAILING.test(reason)) failing ??= giveUpAfter(FAILING_MS_MAX);
    return false;
  };
  try {
    await Promise.all([create(either), pod.until(hasStarted, undefined, either)]);
  } catch (error) {
    if (!either.aborted) throw error;
  } finally {
    for (const each of [timer, failing]) clearTimeout(each);
    givenUp.abort();
  }
  signal.throwIfAborted();
  if (pod.state.is !== "waiting") return;
  const message = `its pod never started${words && `: ${words}`}`;
  throw /Image/.test(reason) ? new InfrastructureError("image_failed", message) : new Error(message);
}
