import type { VNode } from "preact";
import type { RolloutDetail } from "../../src/schemas/inspection.js";
import { isTerminal } from "../../src/schemas/states.js";
import { proofOf } from "../../src/wording/controls.js";
import { formatBytes, formatReward } from "../../src/wording/figures.js";
import { inPlainWords, taskInWords } from "../../src/wording/rollout.js";
import { get, rolloutPath } from "../api.js";
import { type Live, useLive } from "../live.js";
import { linkTo } from "../location.js";
import { duration, Facts, NONE, number, RolloutLink } from "./basics.js";

/** By its whole id alone: once it is deleted, that could be the start of another's. */
export const useRollout = (id: string): Live<RolloutDetail> =>
  useLive(id, { load: () => get(rolloutPath(id), { exact: "true" }) });

/** What became of a rollout, and its figures. */
export function Outcome({ rollout }: { rollout: RolloutDetail }): VNode {
  const { id, run, state, outcome, activity, details, tries, index, rewards } = rollout;
  const { sandbox, warnings = [] } = details;
  const reward = isTerminal(state) ? rollout.reward : activity.reward;
  const others = tries.flatMap((other, at) => (other === id ? [] : [{ other, number: at + 1 }]));
  return (
    <section class="card headline" aria-label="Outcome">
      {rollout.is_replaced && (
        <p class="notice">
          This try is in none of its run's figures: <RolloutLink id={tries.at(-1) ?? id} /> stands in its
          place.
        </p>
      )}
      {typeof details.regraded_from === "string" && (
        <p class="muted">
          No agent ran: this scores the outputs of <RolloutLink id={details.regraded_from} /> again.
        </p>
      )}
      <p class={`verdict ${rollout.is_unconfirmed ? "text-bad" : ""}`}>{inPlainWords(rollout)}</p>
      {rollout.error && <pre class="error">{rollout.error}</pre>}
      {rollout.last_line && !rollout.error?.includes(rollout.last_line) && (
        <code class="wrapped">{rollout.last_line}</code>
      )}
      {warnings.map((warning) => (
        <p key={warning} class="notice">
          {warning}
        </p>
      ))}
      {Object.entries(proofOf(details)).map(
        ([label, text]) =>
          text && (
            <p key={label}>
              <span class="muted">{label}:</span> {text}
            </p>
          ),
      )}
      <Facts
        facts={{
          Score: formatReward(rollout.score) ?? NONE,
          Reward: reward !== rollout.score && formatReward(reward),
          ...Object.fromEntries(
            Object.entries(rewards ?? {}).map(([name, value]) => [`“${name}”`, formatReward(value)]),
          ),
          Duration: duration(rollout.elapsed_ms),
          "CPU time": outcome?.cpu_ms != null && duration(outcome.cpu_ms),
          "Peak memory": outcome?.peak_memory_bytes != null && formatBytes(outcome.peak_memory_bytes),
          Tokens: activity.prompt_tokens + activity.completion_tokens > 0 && (
            <>
              {number(activity.prompt_tokens)} <small>in</small> {number(activity.completion_tokens)}{" "}
              <small>out</small>
            </>
          ),
          Sandbox: sandbox && (
            <>
              {sandbox.image ?? sandbox.engine} <small>network {sandbox.network}</small>
            </>
          ),
          "Refused hosts": sandbox?.refused_hosts.join(", ") || undefined,
          Task: index !== null && (
            <a href={linkTo("rollouts", { run, task: index })}>
              {taskInWords(rollout)}{" "}
              <small>
                sample {rollout.sample}, try {rollout.try}
              </small>
            </a>
          ),
          "Other tries":
            others.length > 0 &&
            others.map(({ other, number: nth }) => (
              <small key={other}>
                <a class="try" href={linkTo(rolloutPath(other), { run })}>
                  try {nth}
                </a>{" "}
              </small>
            )),
        }}
      />
    </section>
  );
}
