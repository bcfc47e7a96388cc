import type { VNode } from "preact";
import type { RolloutDetail } from "../../src/rollout/inspection.js";
import { isTerminal } from "../../src/rollout/states.js";
import { formatBytes, formatReward, inPlainWords } from "../../src/rollout/wording.js";
import type { StepPage } from "../../src/trajectory/conversation.js";
import { get, post, rolloutPath } from "../api.js";
import { useLive } from "../live.js";
import { linkTo } from "../location.js";
import { Action, Badge, Card, duration, Empty, Facts, NONE, number, Pending } from "../parts/basics.js";
import { Conversation } from "../parts/conversation.js";
import { indented } from "../parts/indented.js";
import { Logs } from "../parts/logs.js";
import { Table } from "../parts/table.js";
import { Timeline } from "../parts/timeline.js";

const STEPS_SHOWN_MAX = 1000;

export function RolloutView({ id, log }: { id: string; log: string | undefined }): VNode {
  const detail = useLive<RolloutDetail>(id, { load: (known) => get(rolloutPath(known?.id ?? id)) });
  if (detail.data)
    return (
      <Rollout
        rollout={detail.data}
        log={log}
        refresh={detail.refresh}
        isDeleted={detail.error?.status === 404}
      />
    );
  if (detail.error?.status !== 404) return <Pending {...detail} />;
  return (
    <>
      <div class="title">
        <h1 class="id">{id}</h1>
      </div>
      <p class="notice">
        This rollout is not here. A trainer deletes each one once it has read it, and a failed one's logs may
        remain.
      </p>
      <Logs id={id} names={["stdout", "stderr"]} chosen={log ?? "stderr"} />
    </>
  );
}

interface RolloutProps {
  rollout: RolloutDetail;
  log: string | undefined;
  isDeleted: boolean;
  refresh(): void;
}

function Rollout({ rollout, log, isDeleted, refresh }: RolloutProps): VNode {
  const { id, state, outcome, activity, stopped, details } = rollout;
  const history = useLive<StepPage & { hasGrown: boolean }>(id, {
    async load(known) {
      const page = await get<StepPage>(`${rolloutPath(id)}/steps`, { offset: known?.next_offset });
      return { ...page, steps: [...(known?.steps ?? []), ...page.steps], hasGrown: page.steps.length > 0 };
    },
    next: ({ hasGrown, steps }) => (steps.length >= STEPS_SHOWN_MAX ? "never" : hasGrown ? "now" : "later"),
  });
  const steps = history.data?.steps ?? [];
  const cancel = (): Promise<void> => post(`${rolloutPath(id)}/cancel`).then(refresh);
  const warnings = Array.isArray(details.warnings) ? details.warnings.map(String) : [];
  const failedScript = rollout.logs.find((name) => name === details.failed_script);

  return (
    <>
      <div class="title">
        <a href={linkTo("rollouts", { run: rollout.run })}>{rollout.run}</a>
        <span class="muted">/</span>
        <h1 class="id">{id}</h1>
        <Badge state={isDeleted ? "deleted" : rollout.status} />
        {!isTerminal(state) && !rollout.is_cancelling && !isDeleted && <Action label="Cancel" act={cancel} />}
      </div>
      <section class="card headline" aria-label="Outcome">
        <p class={`verdict ${rollout.is_unconfirmed ? "text-bad" : ""}`}>{inPlainWords(rollout)}</p>
        {rollout.error && <pre class="error">{rollout.error}</pre>}
        {warnings.map((warning) => (
          <p key={warning} class="notice">
            {warning}
          </p>
        ))}
        <Facts
          facts={{
            Reward: formatReward(isTerminal(state) ? rollout.reward : activity.reward) ?? NONE,
            Duration: duration(rollout.elapsed_ms),
            "CPU time": duration(outcome?.cpu_ms),
            "Peak memory": outcome?.peak_memory_bytes == null ? NONE : formatBytes(outcome.peak_memory_bytes),
            Tokens: activity.prompt_tokens + activity.completion_tokens > 0 && (
              <>
                {number(activity.prompt_tokens)} <small>in</small> {number(activity.completion_tokens)}{" "}
                <small>out</small>
              </>
            ),
            Task: rollout.index !== null && (
              <>
                {rollout.index}{" "}
                <small>
                  sample {rollout.sample}, try {rollout.try}
                </small>
              </>
            ),
          }}
        />
      </section>
      <div class="columns wide-left">
        <div class="stack">
          <Logs
            id={id}
            names={[...new Set(["stdout", "stderr", ...rollout.logs] as const)]}
            chosen={log ?? failedScript ?? (state === "failed" ? "stderr" : "stdout")}
          />
          <Card
            title="Conversation"
            aside={steps.length >= STEPS_SHOWN_MAX && `The first ${number(steps.length)} events`}
          >
            {steps.some(({ type }) => type === "call") ? (
              <Conversation steps={steps} />
            ) : (
              <Empty>No call has gone through the proxy.</Empty>
            )}
          </Card>
        </div>
        <div class="stack">
          <Card title="Input" aside={rollout.is_input_truncated && "Its start"}>
            {/* biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it */}
            <pre class="log" tabIndex={0}>
              {indented(rollout.input)}
            </pre>
          </Card>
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
