import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import { formatDuration } from "../../src/wording/figures.js";
import { shortId } from "../../src/wording/rollout.js";
import { type ApiError, rolloutPath } from "../api.js";
import type { Live } from "../live.js";
import { currentAddress, linkTo } from "../location.js";

export const TONES: Record<string, string> = {
  running: "active",
  starting: "active",
  busy: "active",
  succeeded: "good",
  finished: "good",
  failed: "bad",
  "cleanup-failed": "bad",
  unconfirmed: "bad",
  interrupted: "warn",
  wrong: "warn",
  "partly right": "warn",
  stopping: "warn",
  closing: "warn",
  evicting: "warn",
  paused: "warn",
  silent: "warn",
};

export const NONE = "–";
export const number = (value: number): string => value.toLocaleString("en-US");
export const duration = (ms: number | null | undefined): string =>
  ms == null ? NONE : formatDuration(Math.max(ms, 0));
export const clockTime = (seconds: number): string => new Date(seconds * 1000).toLocaleTimeString("en-GB");
export const wholeSeconds = (seconds: number): string =>
  duration(Math.round(seconds) * 1000).replace(".0s", "s");
export const ago = (seconds: number, now: number): string =>
  now - seconds < 2 ? "just now" : `${wholeSeconds(now - seconds)} ago`;

export const Badge = ({ state }: { state: string }): VNode => (
  <span class={`badge ${TONES[state] ?? ""}`}>{state.replace("-", " ")}</span>
);

export const RolloutLink = ({
  id,
  run = currentAddress().query.run,
}: {
  id: string;
  run?: string;
}): VNode => (
  <a class="id" href={linkTo(rolloutPath(id), { run })} title={id}>
    {shortId(id)}
  </a>
);

interface CardProps {
  title: string;
  aside?: ComponentChildren;
  children: ComponentChildren;
}

export const Card = ({ title, aside, children }: CardProps): VNode => (
  <section class="card" aria-label={title}>
    <header>
      <h2>{title}</h2>
      {aside && <div class="aside">{aside}</div>}
    </header>
    {children}
  </section>
);

export const Empty = ({ children }: { children: ComponentChildren }): VNode => (
  <p class="empty">{children}</p>
);

/** Labelled values. Those that are absent are left out. */
export const Facts = ({ facts }: { facts: Record<string, ComponentChildren> }): VNode => (
  <dl class="facts">
    {Object.entries(facts)
      .filter(([, value]) => value != null && value !== false)
      .map(([label, value]) => (
        <div key={label}>
          <dt>{label}</dt>
          <dd>{value}</dd>
        </div>
      ))}
  </dl>
);

/** What stands in for data that has not come. */
export const Pending = ({ error }: Pick<Live<unknown>, "error">): VNode =>
  error ? <Empty>{error.message}</Empty> : <div class="loading" role="status" aria-label="Loading" />;

interface ActionProps {
  label: string;
  act(): Promise<unknown>;
}

export function Action({ label, act }: ActionProps): VNode {
  const [state, setState] = useState<"ready" | "working" | ApiError>("ready");
  const run = async (): Promise<void> => {
    setState("working");
    setState(
      await act().then(
        () => "ready" as const,
        (error: ApiError) => error,
      ),
    );
  };
  return (
    <span class="action">
      {typeof state === "object" && (
        <span class="error" role="alert">
          {state.message}
        </span>
      )}
      <button type="button" class="danger" disabled={state === "working"} onClick={run}>
        {label}
      </button>
    </span>
  );
}
