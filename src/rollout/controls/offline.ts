// A check that could not reach a host may have written its 0 for that alone. An agent can also send it to a dead host.
import { type Attempt, type Experiments, hostsMissedBy, rewardOf } from "./experiment.js";

const [COUNTS, OFFLINE] = [1, 0];

/** Why the rollout has no score, if its check needed a host that it could not reach. Its own reward plays no part. */
export async function offlineProblem(
  rollout: Attempt,
  experiments: Experiments,
): Promise<string | undefined> {
  const hosts = hostsMissedBy(rollout);
  if (hosts.length === 0) return undefined;
  const { hasSolution } = experiments;
  const control = hasSolution ? "solution_offline" : "untouched_offline";
  const question = `${control} ${hosts}`;
  const answer = await experiments.once(question, async () => {
    const attempt = await (hasSolution ? experiments.solution(hosts) : experiments.untouched(hosts));
    const wantsThem = hostsMissedBy(attempt).some((host) => hosts.includes(host));
    const reward = rewardOf(attempt);
    if (reward === null && !wantsThem) return null;
    return wantsThem && !(hasSolution && (reward ?? 0) >= 1) ? OFFLINE : COUNTS;
  });
  experiments.note(control, answer);
  if (answer === COUNTS) return undefined;
  const proof =
    answer === null
      ? "the control that would show whether that mattered could not run"
      : hasSolution
        ? "the task's solution fails without that"
        : "it tries that with no agent too. With --solution, Reins could tell whether that matters";
  return `its check could not reach ${hosts.slice(0, 5).join(", ")}, and ${proof}`;
}
