import type { VNode } from "preact";
import type { RolloutDetail } from "../../src/schemas/inspection.js";
import type { Step } from "../../src/schemas/steps.js";
import { errorInWords } from "../../src/trajectory/step-wording.js";
import { statusInWords } from "../../src/wording/rollout.js";
import { clockTime, duration, TONES } from "./basics.js";

const SPEAKERS = { agent: "Model", posted: "Model", judge: "Judge", transcript: "Agent" };

interface Moment {
  at: number | null;
  what: string;
  detail?: string | null;
  tone?: string;
}

function momentOf(step: Step): Moment {
  if (step.type === "event") return { at: step.timestamp, what: step.name, detail: step.data };
  const tools = step.answer.flatMap(({ tool_calls }) => tool_calls.map(({ name }) => name));
  const [at, who] = [step.timestamp, SPEAKERS[step.source]];
  if (step.error !== null) return { at, what: "Call failed", detail: errorInWords(step), tone: "bad" };
  const detail = [...(step.latency_ms === null ? [] : [duration(step.latency_ms)]), ...tools].join(" · ");
  return { at, what: `${who} answered`, detail };
}

export function Timeline({ rollout, steps }: { rollout: RolloutDetail; steps: Step[] }): VNode {
  const { created_at, started_at, finished_at } = rollout;
  const moments: Moment[] = [
    { at: created_at, what: "Queued" },
    { at: started_at, what: "Started", detail: rollout.controller, tone: "active" },
    // A regrade's conversation took place before it.
    ...steps.map(momentOf).filter(({ at }) => !rollout.details.regraded_from || (at ?? 0) >= created_at),
    {
      at: finished_at,
      what: "Ended",
      detail: statusInWords(rollout),
      tone: TONES[statusInWords(rollout)],
    },
  ];
  const origin = started_at ?? Infinity;
  return (
    <ol class="timeline">
      {moments
        .flatMap(({ at, ...moment }) => (at === null ? [] : { at, ...moment }))
        .sort((a, b) => a.at - b.at)
        .map(({ at, what, detail, tone }, index) => (
          <li key={index} class={tone}>
            <span class="what" title={detail ?? undefined}>
              {what} <span class="muted">{detail}</span>
            </span>
            <time title={new Date(at * 1000).toISOString()}>
              {at > origin ? `+${duration((at - origin) * 1000)}` : clockTime(at)}
            </time>
          </li>
        ))}
    </ol>
  );
}
