import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { RolloutDetail } from "../../src/schemas/inspection.js";
import { statusInWords, taskInWords } from "../../src/wording/rollout.js";
import type { Address } from "../location.js";
import { Badge, Pending, RolloutLink } from "../parts/basics.js";
import { Diff } from "../parts/diff.js";
import { ConversationCard, useSteps } from "../parts/history.js";
import { defaultLogOf, Logs, logsToShow } from "../parts/logs.js";
import { Outcome, useRollout } from "../parts/outcome.js";
import { Input } from "./rollout.js";

/** Two rollouts of one task, next to each other. */
export function PairView({ query: { a = "", b = "" } }: { query: Address["query"] }): VNode {
  const sides = [useRollout(a), useRollout(b)];
  const first = sides[0]?.data;
  const isOneInput = first?.input === sides[1]?.data?.input;
  return (
    <>
      <div class="title">
        <h1>{first?.index == null ? "Two rollouts" : `Task ${taskInWords(first)}, side by side`}</h1>
      </div>
      {first && isOneInput && <Input rollout={first} />}
      <div class="columns two">
        {sides.map((side, at) => (
          <section key={at} class="stack" aria-label={`Rollout ${"AB".charAt(at)}`}>
            {side.data && !side.error ? (
              <Side rollout={side.data} hasInput={!isOneInput} />
            ) : (
              <Pending {...side} />
            )}
          </section>
        ))}
      </div>
    </>
  );
}

function Side({ rollout, hasInput }: { rollout: RolloutDetail; hasInput: boolean }): VNode {
  const { id, run, details } = rollout;
  const steps = useSteps(rollout);
  const [log, setLog] = useState<string>();
  return (
    <>
      <div class="title">
        <b>{run}</b> <RolloutLink id={id} run={run} /> <Badge state={statusInWords(rollout)} />
      </div>
      <Outcome rollout={rollout} />
      {hasInput && <Input rollout={rollout} />}
      {details.diff_file !== undefined && <Diff rollout={rollout} />}
      <Logs
        id={id}
        names={logsToShow(rollout)}
        chosen={log ?? defaultLogOf(rollout)}
        onChoose={setLog}
        isOver={rollout.finished_at !== null}
      />
      <ConversationCard steps={steps} />
    </>
  );
}
