import type { VNode } from "preact";
import { useEffect } from "preact/hooks";
import { withPlainLetters } from "../../src/json/escapes.js";
import type { RolloutDetail } from "../../src/schemas/inspection.js";
import { isTerminal } from "../../src/schemas/states.js";
import { post, rolloutPath } from "../api.js";
import { amendPlace, linkTo, type Place } from "../location.js";
import { Action, Badge, Card, number, Pending } from "../parts/basics.js";
import { Diff } from "../parts/diff.js";
import { ConversationCard, useSteps } from "../parts/history.js";
import { indented } from "../parts/indented.js";
import { Logs, logsToShow, mostTellingLog } from "../parts/logs.js";
import { Outcome, useRollout } from "../parts/outcome.js";
import { Table } from "../parts/table.js";
import { Timeline } from "../parts/timeline.js";

export function RolloutView({ id, query }: { id: string; query: Place["query"] }): VNode {
  const detail = useRollout(id);
  const { data: rollout, error } = detail;
  const show = (changes: Place["query"]): void =>
    amendPlace(linkTo(rolloutPath(id), { ...query, ...changes }));
  // So that the tabs above lead to this rollout's run.
  useEffect(() => {
    if (rollout && rollout.run !== query.run) show({ run: rollout.run });
  }, [rollout?.run, query.run]);
  const isDeleted = error?.status === 404;
  const onChoose = (log: string): void => show({ log });
  // One that had ended is as it was. Of any other, nothing that was known still holds.
  if (rollout && (!isDeleted || isTerminal(rollout.state)))
    return (
      <Rollout
        rollout={rollout}
        log={query.log}
        onChooseLog={onChoose}
        refresh={detail.refresh}
        isDeleted={isDeleted}
      />
    );
  if (!isDeleted) return <Pending {...detail} />;
  return (
    <>
      <div class="title">
        <h1 class="id">{id}</h1>
        <Badge state="deleted" />
      </div>
      <p class="notice">
        This rollout is not here. A trainer deletes each one once it has read it, and a failed one's logs may
        remain.
      </p>
      <Logs id={id} names={["stdout", "stderr"]} chosen={query.log ?? "stderr"} onChoose={onChoose} isOver />
    </>
  );
}

interface RolloutProps {
  rollout: RolloutDetail;
  log: string | undefined;
  isDeleted: boolean;
  onChooseLog(name: string): void;
  refresh(): void;
}

export const Input = ({ rollout }: { rollout: RolloutDetail }): VNode => (
  <Card title="Input" aside={rollout.is_input_truncated && "Its start"}>
    {/* biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it */}
    <pre class="log" tabIndex={0}>
      {indented(withPlainLetters(rollout.input))}
    </pre>
  </Card>
);

function Rollout({ rollout, log, isDeleted, onChooseLog, refresh }: RolloutProps): VNode {
  const { id, state, stopped, details } = rollout;
  const steps = useSteps(id);
  const cancel = (): Promise<void> => post(`${rolloutPath(id)}/cancel`).then(refresh);

  return (
    <>
      <div class="title">
        <a href={linkTo("rollouts", { run: rollout.run })}>{rollout.run}</a>
        <span class="muted">/</span>
        <h1 class="id">{id}</h1>
        <Badge state={isDeleted ? "deleted" : rollout.status} />
        {!isTerminal(state) && !rollout.is_cancelling && <Action label="Cancel" act={cancel} />}
      </div>
      <Outcome rollout={rollout} />
      <div class="columns wide-left">
        <div class="stack">
          {details.diff_file !== undefined && <Diff id={id} bytes={Number(details.diff_bytes)} />}
          <Logs
            id={id}
            names={logsToShow(rollout)}
            chosen={log ?? mostTellingLog(rollout)}
            onChoose={onChooseLog}
            isOver={isTerminal(state)}
          />
          <ConversationCard steps={steps} />
        </div>
        <div class="stack">
          <Input rollout={rollout} />
          <Card title="Timeline">
            <Timeline rollout={rollout} steps={steps} />
          </Card>
          {stopped.length > 0 && (
            <Card
              title="Leftovers stopped"
              aside={
                rollout.leftovers > stopped.length && `${stopped.length} of ${number(rollout.leftovers)}`
              }
            >
              <Table
                rows={stopped}
                keyOf={({ pid }) => pid}
                columns={[
                  { title: "Program", kind: "fill", cell: ({ name }) => name },
                  { title: "Pid", kind: "number", cell: ({ pid }) => pid },
                ]}
              />
            </Card>
          )}
        </div>
      </div>
    </>
  );
}
