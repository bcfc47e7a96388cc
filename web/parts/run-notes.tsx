import type { VNode } from "preact";
import type { RunDetail } from "../../src/schemas/inspection.js";
import { isResumable } from "../../src/schemas/summary.js";
import { resumeFlags, warningsOf } from "../../src/wording/run.js";
import { Card } from "./basics.js";
import { Table } from "./table.js";

export const Notices = ({ run }: { run: RunDetail }): VNode => {
  const { name, stop, waiting, fetching, created_at, is_live } = run;
  return (
    <>
      {waiting && <p class="notice">{waiting}</p>}
      {fetching && <p class="notice">It is {fetching}.</p>}
      {!is_live && created_at !== null && isResumable(run) && (
        <p class="notice">
          {run.status === "interrupted"
            ? `It stopped: ${stop?.message ?? "its process was killed"}.`
            : "Some rollouts have no score."}{" "}
          To continue, run its command again with <code>{resumeFlags(name)}</code>
        </p>
      )}
      {warningsOf(run).map((warning) => (
        <p key={warning} class="notice">
          {warning}
        </p>
      ))}
    </>
  );
};

export function About({ run: { recipe, rules } }: { run: RunDetail }): VNode | null {
  const { model, judge, ...others } = rules;
  const settings = Object.entries({
    recipe: recipe.name ?? undefined,
    ...recipe.settings,
    model,
    judge,
    ...others,
    digest: recipe.digest ?? undefined,
  });
  if (recipe.digest === null && Object.keys(recipe.settings).length === 0) return null;
  return (
    <Card title="Recipe">
      <Table
        rows={settings.filter(([, value]) => value !== undefined)}
        keyOf={([key]) => key}
        columns={[
          { title: "Setting", cell: ([key]) => key },
          {
            title: "Value",
            kind: "fill",
            cell: ([, value]) => (
              <code class="wrapped">{typeof value === "string" ? value : JSON.stringify(value)}</code>
            ),
          },
        ]}
      />
    </Card>
  );
}
