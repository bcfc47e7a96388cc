import type { VNode } from "preact";
import type { Overview } from "../../src/schemas/inspection.js";
import type { SessionSummary } from "../../src/schemas/session.js";
import { counted } from "../../src/wording/figures.js";
import { linkTo } from "../location.js";
import { SessionLink } from "../views/sessions.js";
import { RolloutLink } from "./basics.js";

/** Stands above every view, for as long as any cleanup is unconfirmed. */
export function CleanupAlarm({
  overview,
  sessions,
}: {
  overview: Overview;
  sessions: SessionSummary[];
}): VNode | null {
  const { count, latest } = overview.unconfirmed;
  const failed = sessions.filter(({ state }) => state === "cleanup-failed");
  if (count + failed.length === 0) return null;
  const whose = [
    count > 0 && counted(count, "rollout"),
    failed.length > 0 && counted(failed.length, "session"),
  ];
  return (
    <div class="alarm" role="alert">
      <b>Cleanup is unconfirmed for {whose.filter(Boolean).join(" and ")}.</b>
      <span>Processes may still be running.</span>
      {latest.slice(0, 4).map(({ id, run }) => (
        <RolloutLink key={id} id={id} run={run} />
      ))}
      {failed.slice(0, 4).map(({ id }) => (
        <SessionLink key={id} id={id} />
      ))}
      {count > 4 && <a href={linkTo("rollouts", { run: latest[0]?.run, unconfirmed: "true" })}>and more</a>}
    </div>
  );
}
