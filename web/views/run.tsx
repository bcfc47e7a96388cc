import type { VNode } from "preact";
import type { Overview, RunDetail } from "../../src/rollout/inspection.js";
import type { RunSummary } from "../../src/rollout/summary.js";
import { formatReward } from "../../src/rollout/wording.js";
import { linkTo } from "../location.js";
import { Progress, Shares } from "../parts/bars.js";
import {
  ago,
  Badge,
  Card,
  duration,
  Empty,
  Facts,
  NONE,
  number,
  RolloutLink,
  wholeSeconds,
} from "../parts/basics.js";
import { Plot } from "../parts/plot.js";
import { Table } from "../parts/table.js";

const WINDOWS = { "5 min": "300", "1 hour": "3600", "1 day": "86400", All: undefined };

const rounded = (value: number): string => formatReward(Number(value.toPrecision(3))) ?? NONE;
export const timeLeft = ({ seconds_left }: RunSummary): string =>
  seconds_left ? wholeSeconds(Math.ceil(seconds_left)) : NONE;

/** One run, as the overview shows it. */
export function Run({
  run,
  detail,
  overview,
  window,
}: {
  run: RunSummary;
  detail: RunDetail;
  overview: Overview;
  window?: string;
}): VNode {
  const { timeline, step_seconds, causes, failures } = detail;
  const rollouts = (query: Record<string, string>): string => linkTo("rollouts", { run: run.name, ...query });
  // The step that is still filling would look like a collapse.
  const points = timeline.length > 2 && run.is_live ? timeline.slice(0, -1) : timeline;
  const times = points.map(({ start }) => start);
  const perSecond = (key: "succeeded" | "failed"): number[] =>
    points.map((point) => point[key] / step_seconds);
  return (
    <>
      <div class="title">
        <h1>{run.created_at === null ? "Gateway queue" : run.name}</h1>
        <Badge state={run.status} />
        <nav class="segments" aria-label="Time shown">
          {Object.entries(WINDOWS).map(([label, seconds]) => (
            <a
              key={label}
              href={linkTo("", { run: run.name, window: seconds })}
              aria-current={seconds === window || undefined}
            >
              {label}
            </a>
          ))}
        </nav>
      </div>
      <section class="card headline" aria-label="Progress">
        {run.status === "interrupted" && run.created_at !== null && (
          <p class="notice">
            To continue, run its command again with <code>--resume --name {run.name}</code>
          </p>
        )}
        <Facts
          facts={{
            Finished: (
              <>
                {number(run.succeeded + run.failed)} <small>of {number(run.total)}</small>
              </>
            ),
            [run.status === "interrupted" ? "Interrupted" : "Running"]: (
              <a href={rollouts({ state: "running" })}>{number(run.running)}</a>
            ),
            Failed: (
              <a href={rollouts({ state: "failed" })} class={run.failed > 0 ? "text-bad" : undefined}>
                {number(run.failed)}{" "}
                {run.infrastructure_faults > 0 && (
                  <small>{number(run.infrastructure_faults)} not the agent's</small>
                )}
              </a>
            ),
            "Mean reward": formatReward(run.mean_reward) ?? NONE,
            "Leftovers stopped": number(run.leftovers),
            "Time left": timeLeft(run),
          }}
        />
        <Progress run={run} />
      </section>
      <div class="columns three">
        <Plot
          title="Per second"
          times={times}
          format={rounded}
          empty="Nothing has ended yet."
          lines={[
            { tone: "good", label: "ok", values: perSecond("succeeded") },
            { tone: "bad", label: "failed", values: perSecond("failed") },
          ]}
        />
        <Plot
          title="Mean reward"
          times={times}
          format={rounded}
          empty="No rewards in this time."
          lines={[{ tone: "accent", values: points.map((point) => point.mean_reward) }]}
        />
        <Plot
          title="Mean duration"
          times={times}
          format={duration}
          empty="No durations in this time."
          lines={[{ tone: "active", values: points.map((point) => point.mean_duration_ms) }]}
        />
      </div>
      <div class="columns wide-left">
        <Card
          title="Latest failures"
          aside={run.failed > 0 && <a href={rollouts({ state: "failed" })}>All, by reason</a>}
        >
          {failures.length === 0 ? (
            <Empty>Nothing has failed.</Empty>
          ) : (
            <Table
              rows={failures}
              keyOf={({ id, finished_at }) => id + finished_at}
              columns={[
                { title: "Rollout", cell: ({ id }) => <RolloutLink id={id} /> },
                { title: "Error", kind: "fill", cell: ({ error }) => error ?? NONE },
                {
                  title: "When",
                  kind: "number",
                  cell: ({ finished_at }) => <span class="muted">{ago(finished_at, overview.now)}</span>,
                },
              ]}
            />
          )}
        </Card>
        <div class="stack">
          <Card title="Endings by cause">
            {causes.length === 0 ? (
              <Empty>Nothing has ended yet.</Empty>
            ) : (
              <Shares
                shares={causes.map(({ cause, count }) => ({
                  label: cause || "not reported",
                  count,
                  href: rollouts({ cause }),
                  isBad: !["exit", "completed", ""].includes(cause),
                }))}
              />
            )}
          </Card>
          <Model usage={detail.usage} proxy={overview.proxy} />
        </div>
      </div>
    </>
  );
}

const Model = ({ usage: model, proxy }: Pick<RunDetail, "usage"> & Pick<Overview, "proxy">): VNode => (
  <Card
    title="Model"
    aside={proxy.paused && [<span key="why">{proxy.reason}</span>, <Badge key="paused" state="paused" />]}
  >
    {model.calls === 0 && !proxy.inflight ? (
      <Empty>No call has gone through the proxy.</Empty>
    ) : (
      <Facts
        facts={{
          Calls: number(model.calls),
          Failed: (
            <span class={model.failed_calls > 0 ? "text-bad" : undefined}>{number(model.failed_calls)}</span>
          ),
          "In flight": proxy.inflight,
          "Mean latency": duration(model.mean_latency_ms),
          "Tokens in": number(model.prompt_tokens),
          "Tokens out": number(model.completion_tokens),
        }}
      />
    )}
  </Card>
);
