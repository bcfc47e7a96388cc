import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { RolloutDetail } from "../../src/schemas/inspection.js";
import type { Place } from "../location.js";
import { Badge, Pending, RolloutLink } from "../parts/basics.js";
import { Diff } from "../parts/diff.js";
import { ConversationCard, useSteps } from "../parts/history.js";
import { Logs, logsToShow, mostTellingLog } from "../parts/logs.js";
import { Outcome, useRollout } from "../parts/outcome.js";
import { Input } from "./rollout.js";

/** Two rollouts of one task, next to each other. */
export function PairView({ query: { a = "", b = "" } }: { query: Place["query"] }): VNode {
  const sides = [useRollout(a), useRollout(b)];
  const first = sides[0]?.data;
  return (
    <>
      <div class="title">
        <h1>{first?.index == null ? "Two rollouts" : `Task ${first.index}, side by side`}</h1>
      </div>
      {first && <Input rollout={first} />}
      <div class="columns two">
        {sides.map((side, at) => (
          <section key={at} class="stack" aria-label={`Rollout ${"AB".charAt(at)}`}>
            {side.data && !side.error ? <Side rollout={side.data} /> : <Pending {...side} />}
          </section>
        ))}
      </div>
    </>
  );
}

function Side({ rollout }: { rollout: RolloutDetail }): VNode {
  const { id, run, status, details } = rollout;
  const steps = useSteps(id);
  const [log, setLog] = useState<string>();
  return (
    <>
      <div class="title">
        <b>{run}</b> <RolloutLink id={id} run={run} /> <Badge state={status} />
      </div>
      <Outcome rollout={rollout} />
      {details.diff_file !== undefined && <Diff id={id} bytes={Number(details.diff_bytes)} />}
      <Logs
        id={id}
        names={logsToShow(rollout)}
        chosen={log ?? mostTellingLog(rollout)}
        onChoose={setLog}
        isOver={rollout.finished_at !== null}
      />
      {steps.length > 0 && <ConversationCard steps={steps} />}
    </>
  );
}
