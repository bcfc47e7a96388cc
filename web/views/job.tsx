import type { VNode } from "preact";
import type { JobCurves, JobPoint, JobSummary } from "../../src/schemas/job.js";
import { formatReward } from "../../src/wording/figures.js";
import { get } from "../api.js";
import { useLive } from "../live.js";
import { go, linkTo } from "../location.js";
import { Card, Empty, Facts, NONE, number, Pending } from "../parts/basics.js";
import { type Line, Plot } from "../parts/plot.js";
import { Table } from "../parts/table.js";

const ROWS_MAX = 20;

const whole = (value: number): string => number(Math.round(value));
const rounded = (value: number): string => formatReward(Number(value.toPrecision(3))) ?? NONE;
const percent = (share: number): string => `${Math.round(100 * share)}%`;

const FIGURES = [
  { key: "score", title: "Reward", format: rounded, isValidated: true },
  { key: "tokens", title: "Sampled tokens", format: whole, isValidated: true },
  { key: "length", title: "Length", format: whole, isValidated: true },
  { key: "staleness", title: "Staleness", format: rounded, isValidated: false },
  { key: "no_signal", title: "Groups with no signal", format: percent, isValidated: false },
] as const;

const shown = (value: number | null | undefined, format: (value: number) => string): string =>
  value == null ? NONE : format(value);

const jobLink = (name: string, step?: number): string => linkTo(`jobs/${encodeURIComponent(name)}`, { step });
const rolloutsLink = (run: string, step: number): string => linkTo("rollouts", { run, step });

export function JobView({ name, step }: { name: string; step: string | undefined }): VNode {
  const { data, error } = useLive<JobCurves>(name, { load: () => get("job", { job: name }) });
  if (!data) return <Pending error={error} />;
  const { training, validation } = data;
  const points = [
    ...training.map((point) => ({ ...point, kind: "Training" })),
    ...validation.map((point) => ({ ...point, kind: "Validation" })),
  ].sort((a, b) => a.step - b.step);
  const steps = [...new Set(points.map((point) => point.step))];
  const along = (curve: JobPoint[], key: (typeof FIGURES)[number]["key"]): Line["values"] => {
    const byStep = new Map(curve.map((point) => [point.step, point[key]]));
    return steps.map((each) => byStep.get(each) ?? null);
  };
  const open = (chosen: number): void => {
    const [only, other] = points.filter((point) => point.step === chosen).flatMap(({ runs }) => runs);
    go(only !== undefined && other === undefined ? rolloutsLink(only, chosen) : jobLink(name, chosen));
  };
  const listed =
    step === undefined
      ? points.slice(-ROWS_MAX).reverse()
      : points.filter((point) => String(point.step) === step);
  const table = (
    <Card
      title={step === undefined ? "Latest steps" : `Step ${step}`}
      aside={step !== undefined && <a href={jobLink(name)}>Latest steps</a>}
    >
      {listed.length === 0 ? <Empty>No rollout has a score here yet.</Empty> : <Steps points={listed} />}
    </Card>
  );
  return (
    <>
      <div class="title">
        <h1>{name}</h1>
      </div>
      <section class="card headline" aria-label="Progress">
        <Facts
          facts={{
            Step: shown(steps.at(-1), number),
            Reward: shown(training.at(-1)?.score, rounded),
            Validation: shown(validation.at(-1)?.score, rounded),
            "Scored rollouts": number(points.reduce((sum, { scored }) => sum + scored, 0)),
          }}
        />
      </section>
      {step !== undefined && table}
      {[FIGURES.slice(0, 2), FIGURES.slice(2)].map((row) => (
        <div key={row.length} class={`columns ${row.length === 2 ? "two" : "three"}`}>
          {row.map(({ key, title, format, isValidated }) => {
            const checked: Line = {
              tone: "good",
              label: "validation",
              values: along(validation, key),
              isSparse: true,
            };
            const lines: Line[] = [
              { tone: "accent", values: along(training, key) },
              ...(isValidated ? [checked] : []),
            ];
            return (
              <Plot
                key={key}
                {...{ title, format, lines }}
                times={steps}
                empty="Nothing to show yet."
                onOpenStep={open}
              />
            );
          })}
        </div>
      ))}
      {step === undefined && table}
    </>
  );
}

const Steps = ({ points }: { points: (JobPoint & { kind: string })[] }): VNode => (
  <Table<JobPoint & { kind: string }>
    rows={points}
    keyOf={({ kind, step }) => kind + step}
    columns={[
      { title: "Step", cell: ({ step }) => number(step) },
      { title: "Kind", cell: ({ kind }) => kind },
      {
        title: "Rollouts",
        kind: "fill",
        cell: ({ runs, step }) =>
          runs.flatMap((run) => [
            <a key={run} href={rolloutsLink(run, step)}>
              {run}
            </a>,
            " ",
          ]),
      },
      { title: "Scored", kind: "number", isMinor: true, cell: ({ scored }) => number(scored) },
      ...FIGURES.map(({ key, title, format }) => ({
        title,
        kind: "number" as const,
        isMinor: key !== "score",
        cell: (point: JobPoint) => shown(point[key], format),
      })),
    ]}
  />
);

/** For the overview. */
export const Jobs = ({ jobs }: { jobs: JobSummary[] }): VNode => (
  <Card title="Training jobs">
    <Table
      rows={jobs}
      keyOf={({ name }) => name}
      columns={[
        { title: "Job", kind: "fill", cell: ({ name }) => <a href={jobLink(name)}>{name}</a> },
        { title: "Runs", kind: "number", isMinor: true, cell: ({ runs }) => number(runs) },
        { title: "Step", kind: "number", cell: ({ training }) => shown(training?.step, number) },
        { title: "Reward", kind: "number", cell: ({ training }) => shown(training?.score, rounded) },
        { title: "Validation", kind: "number", cell: ({ validation }) => shown(validation?.score, rounded) },
      ]}
    />
  </Card>
);
