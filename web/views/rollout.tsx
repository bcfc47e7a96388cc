import type { VNode } from "preact";
import { useEffect } from "preact/hooks";
import { withPlainLetters } from "../../src/json/escapes.js";
import type { LogChunk, RolloutDetail } from "../../src/schemas/inspection.js";
import { isTerminal } from "../../src/schemas/states.js";
import { statusInWords } from "../../src/wording/rollout.js";
import { get, post, rolloutPath } from "../api.js";
import { useLive } from "../live.js";
import { type Address, amendAddress, linkTo } from "../location.js";
import { Action, Badge, Card, number, Pending } from "../parts/basics.js";
import { Diff } from "../parts/diff.js";
import { ConversationCard, useSteps } from "../parts/history.js";
import { indented } from "../parts/indented.js";
import { defaultLogOf, Logs, logsToShow } from "../parts/logs.js";
import { Outcome, useRollout } from "../parts/outcome.js";
import { Table } from "../parts/table.js";
import { Timeline } from "../parts/timeline.js";
import { saved } from "../saved.js";

export function RolloutView({ id, query }: { id: string; query: Address["query"] }): VNode {
  const detail = useRollout(id);
  const { data: rollout, error } = detail;
  const show = (changes: Address["query"]): void =>
    amendAddress(linkTo(rolloutPath(id), { ...query, ...changes }));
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
  return rollout ? (
    <Deleted id={id} log={query.log} onChoose={onChoose} />
  ) : (
    <Unknown id={id} query={query} onChoose={onChoose} />
  );
}

/** The address may hold the start of an id, or a task's name. Only a rollout that has left logs is known to be deleted. */
function Unknown({
  id,
  query,
  onChoose,
}: {
  id: string;
  query: Address["query"];
  onChoose(log: string): void;
}): VNode {
  // The page's own links name their run and a whole id, which must never come to mean another rollout.
  const exact = query.run === undefined || /^[\da-f]{6,31}$/.test(id) ? undefined : "true";
  const meant = useLive<{ id: string }>(id, {
    load: () => get<LogChunk>(`${rolloutPath(id)}/logs/stdout`, { run: query.run, offset: -1, exact }),
    next: () => "never",
  });
  const whole = meant.data?.id;
  useEffect(() => {
    if (whole !== undefined && whole !== id) amendAddress(linkTo(rolloutPath(whole), query));
  }, [whole]);
  if (whole === id) return <Deleted id={id} log={query.log} onChoose={onChoose} />;
  if (!meant.error) return <Pending {...meant} />;
  return (
    <div class="welcome" role="alert">
      <h1>This rollout is not here</h1>
      <p>{meant.error.message} A trainer deletes each rollout once it has read it.</p>
    </div>
  );
}

function Deleted({ id, log, onChoose }: { id: string; log?: string; onChoose(log: string): void }): VNode {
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
      <Logs id={id} names={["stdout", "stderr"]} chosen={log ?? "stderr"} onChoose={onChoose} isOver />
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
  const steps = useSteps(rollout);
  const cancel = (): Promise<void> => post(`${rolloutPath(id)}/cancel`).then(refresh);

  return (
    <>
      <div class="title">
        <a href={linkTo("rollouts", { run: rollout.run })}>{rollout.run}</a>
        <span class="muted">/</span>
        <h1 class="id">{id}</h1>
        <Badge state={isDeleted ? "deleted" : statusInWords(rollout)} />
        {!saved && !isTerminal(state) && !rollout.is_cancelling && <Action label="Cancel" act={cancel} />}
      </div>
      <Outcome rollout={rollout} />
      <div class="columns wide-left">
        <div class="stack">
          {details.diff_file !== undefined && <Diff rollout={rollout} />}
          <Logs
            id={id}
            names={logsToShow(rollout)}
            chosen={log ?? defaultLogOf(rollout)}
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
