import type { VNode } from "preact";
import type { Overview, RunDetail } from "../../src/schemas/inspection.js";
import { failedIn, finishedIn, type RunSummary } from "../../src/schemas/summary.js";
import { CUT_SHORT, isAmong } from "../../src/scoring/reasons.js";
import { costInWords, counted, formatReward, formatScore, formatTime } from "../../src/wording/figures.js";
import { taskInWords, whyInWords } from "../../src/wording/rollout.js";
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
import { Mean, nameOfMean, passFacts, Scored } from "../parts/figures.js";
import { Plot } from "../parts/plot.js";
import { About, Notices } from "../parts/run-notes.js";
import { Table } from "../parts/table.js";
import { saved } from "../saved.js";

const WINDOWS = { "5 min": "300", "1 hour": "3600", "1 day": "86400", All: undefined };

const rounded = (value: number): string => formatReward(value) ?? NONE;
export const timeLeft = ({ seconds_left }: RunSummary): string =>
  seconds_left ? wholeSeconds(Math.ceil(seconds_left)) : NONE;

/** One run, as the overview shows it. */
export function Run({
  run,
  overview,
  window,
}: {
  run: RunDetail;
  overview: Overview;
  window?: string;
}): VNode {
  const { timeline, step_seconds, causes, failures } = run;
  const rollouts = (query: Record<string, string>): string => linkTo("rollouts", { run: run.name, ...query });
  const failed = rollouts({ state: "failed", interrupted: "false" });
  const notAgents = run.infrastructure_faults - run.cut_short;
  const printed = run.last_lines.filter(
    ({ example, reason }) => example?.line && !isAmong(CUT_SHORT, reason),
  );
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
        {!saved && (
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
        )}
      </div>
      {run.created_at !== null && (
        <p class="about">
          <code title={run.agent ?? undefined}>{run.agent}</code>{" "}
          <span>{[run.model, `started ${formatTime(run.created_at)}`].filter(Boolean).join(" · ")}</span>
          {run.regrades !== null && (
            <span>
              · regrades <a href={linkTo("", { run: run.regrades })}>{run.regrades}</a>
            </span>
          )}
        </p>
      )}
      <section class="card headline" aria-label="Progress">
        <Facts
          facts={{
            Finished: (
              <>
                {number(finishedIn(run))} <small>of {number(run.total)}</small>
              </>
            ),
            Running: run.is_live && <a href={rollouts({ state: "running" })}>{number(run.running)}</a>,
            Interrupted: run.interrupted > 0 && (
              <a href={rollouts({ interrupted: "true" })}>{number(run.interrupted)}</a>
            ),
            Failed: (
              <>
                <a href={failed} class={failedIn(run) > 0 ? "text-bad" : undefined}>
                  {number(failedIn(run))}
                </a>{" "}
                {notAgents > 0 && <small>{number(notAgents)} not the agent's</small>}
              </>
            ),
            [nameOfMean(run)]: <Mean {...run} />,
            Scored: <Scored {...run} />,
            "With the left out as 0":
              run.left_out > 0 && formatScore(run.mean_with_left_out_as_zero ?? 0, run.measure),
            ...passFacts(run),
            ...Object.fromEntries(
              Object.entries(run.rewards).map(([name, { mean }]) => [
                `“${name}”`,
                formatScore(mean, "reward"),
              ]),
            ),
            "Earlier tries": run.replaced > 0 && (
              <a href={rollouts({ replaced: "true" })}>{number(run.replaced)}</a>
            ),
            "Leftovers stopped": run.leftovers > 0 && number(run.leftovers),
            "Time left": run.is_live && timeLeft(run),
          }}
        />
        <Progress run={run} />
        <Notices run={run} />
      </section>
      <div class="columns three">
        <Plot
          title="Per second"
          overall={`${number(finishedIn(run))} in all`}
          times={times}
          format={(rate) => rounded(Number(rate.toPrecision(3)))}
          empty="Nothing has ended yet."
          lines={[
            { tone: "good", label: "ok", values: perSecond("succeeded") },
            { tone: "bad", label: "failed", values: perSecond("failed") },
          ]}
        />
        <Plot
          title={nameOfMean(run)}
          overall={run.mean === null ? "" : `${formatScore(run.mean, run.measure)} over all`}
          times={times}
          format={rounded}
          empty="No scores in this time."
          lines={[
            {
              tone: "accent",
              values: points.map((point) => point.mean_score),
            },
          ]}
        />
        <Plot
          title="Mean duration"
          overall={`${duration(run.mean_duration_ms)} over all`}
          times={times}
          format={duration}
          empty="No durations in this time."
          lines={[{ tone: "active", values: points.map((point) => point.mean_duration_ms) }]}
        />
      </div>
      <div class="columns wide-left">
        <div class="stack">
          {printed.length > 0 && (
            <Card title="Failures and zeros, by their last line">
              <Shares
                shares={printed.map(({ reason, pattern, count, example }) => ({
                  label: `${reason === null ? "Scored 0" : "Failed"}${count > 1 ? ", such as" : ""}: ${example?.line}`,
                  count,
                  href: rollouts({ reason: reason ?? "", pattern }),
                  isBad: reason !== null,
                }))}
              />
            </Card>
          )}
          <Card title="Latest failures" aside={failedIn(run) > 0 && <a href={failed}>All, by reason</a>}>
            {failures.length === 0 ? (
              <Empty>Nothing has failed.</Empty>
            ) : (
              <Table
                rows={failures}
                keyOf={({ id, finished_at }) => id + finished_at}
                columns={[
                  { title: "Rollout", cell: ({ id }) => <RolloutLink id={id} run={run.name} /> },
                  { title: "Task", isMinor: true, cell: (failure) => taskInWords(failure) ?? NONE },
                  { title: "Why", kind: "fill", cell: (failure) => whyInWords(failure) ?? NONE },
                  {
                    title: "When",
                    isMinor: true,
                    kind: "number",
                    cell: ({ finished_at }) => <span class="muted">{ago(finished_at, overview.now)}</span>,
                  },
                ]}
              />
            )}
          </Card>
        </div>
        <div class="stack">
          <Card title="Endings by cause">
            {causes.length === 0 ? (
              <Empty>Nothing has ended yet.</Empty>
            ) : (
              <Shares
                shares={causes.map(({ cause, count }) => ({
                  label: cause || "not reported",
                  count,
                  href: rollouts({ cause: cause || "none" }),
                  isBad: !["exit", "completed", ""].includes(cause),
                }))}
              />
            )}
          </Card>
          <Model {...run} proxy={overview.proxy} />
          <About run={run} />
        </div>
      </div>
    </>
  );
}

const Model = ({
  usage: model,
  training,
  regrades,
  running,
  proxy,
}: RunDetail & Pick<Overview, "proxy">): VNode => (
  <Card
    title="Model"
    aside={proxy.paused && [<span key="why">{proxy.reason}</span>, <Badge key="paused" state="paused" />]}
  >
    {model.calls + model.judge_calls === 0 && !proxy.inflight ? (
      <Empty>
        {regrades !== null
          ? `The agent's calls were made in ${regrades}.`
          : running > 0
            ? "No call has been answered yet."
            : "No call was recorded."}
      </Empty>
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
          Cached: model.cached_tokens > 0 && number(model.cached_tokens),
          "Tokens out": number(model.completion_tokens),
          Cost: costInWords(model),
          "Judge's calls": model.judge_calls > 0 && number(model.judge_calls),
          "Merged into": training && counted(training.sequences, "sequence"),
          "Prefix breaks": training && number(training.broke_in_answer + training.broke_in_history),
          "No signal":
            Boolean(training?.tasks_without_signal) && counted(training?.tasks_without_signal ?? 0, "task"),
        }}
      />
    )}
  </Card>
);
