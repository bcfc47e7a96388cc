import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { LogChunk, RolloutDetail } from "../../src/schemas/inspection.js";
import type { LogName } from "../../src/schemas/logs.js";
import { get, rolloutPath } from "../api.js";
import { useLive } from "../live.js";
import { currentAddress, linkTo } from "../location.js";
import { Card, Empty, Pending } from "./basics.js";

const SHOWN_BYTES_MAX = 256 * 1024;
// biome-ignore lint/suspicious/noControlCharactersInRegex: a terminal's colour and cursor codes
const TERMINAL_CODES = /\x1b\[[\d;?]*[A-Za-z]/g;

interface Shown extends Pick<LogChunk, "next_offset" | "is_tail" | "is_complete"> {
  bytes: Uint8Array;
  isBehind: boolean;
}

export const bytesOf = ({ base64 }: LogChunk): Uint8Array =>
  Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0));

/** A diff has a card of its own. */
export const logsToShow = ({ logs }: RolloutDetail): LogName[] =>
  [...new Set(["stdout", "stderr", ...logs] as const)].filter((name) => name !== "diff");

/** That of the stage that failed or is running, or else the first that has any text. */
export function defaultLogOf({ logs, reason, stage, state, score }: RolloutDetail): LogName {
  const wanted: LogName[] =
    state === "failed" ? ["stderr", "stdout"] : score === 0 ? ["check", "stdout"] : ["stdout"];
  const ofStage = logs.find((name) => name === stage || reason?.startsWith(`${name}_`));
  const others = logs.filter((name) => name !== "diff" && name !== "transcript");
  return ofStage ?? wanted.find((name) => logs.includes(name)) ?? others[0] ?? "stdout";
}

async function readMore(id: string, name: string, shown: Shown | undefined): Promise<Shown> {
  // A page that cannot keep up with a flood skips to the end again.
  const startsAtEnd = !shown || shown.isBehind;
  const chunk = await get<LogChunk>(`${rolloutPath(id)}/logs/${encodeURIComponent(name)}`, {
    offset: startsAtEnd ? -SHOWN_BYTES_MAX : shown.next_offset,
    exact: "true",
  });
  const [before, added] = [startsAtEnd ? new Uint8Array() : shown.bytes, bytesOf(chunk)];
  const bytes = new Uint8Array(before.length + added.length);
  bytes.set(before);
  bytes.set(added, before.length);
  return {
    ...chunk,
    bytes: bytes.slice(-SHOWN_BYTES_MAX),
    isBehind: !startsAtEnd && added.length >= SHOWN_BYTES_MAX,
  };
}

interface LogsProps {
  id: string;
  names: readonly LogName[];
  chosen: string;
  /** Until the rollout has ended, a resume can bring more to a log that had stopped. */
  isOver: boolean;
  onChoose(name: string): void;
}

export function Logs({ id, names, chosen, isOver, onChoose }: LogsProps): VNode {
  const log = useLive<Shown>(`${id} ${chosen}`, {
    load: (shown) => readMore(id, chosen, shown),
    next: ({ is_complete }) => (is_complete && isOver ? "never" : "later"),
  });
  const tabs = names.map((name) => (
    <a
      key={name}
      href={linkTo(rolloutPath(id), { run: currentAddress().query.run, log: name })}
      aria-current={name === chosen || undefined}
      onClick={(event) => {
        event.preventDefault();
        onChoose(name);
      }}
    >
      {name}
    </a>
  ));
  return (
    <Card
      title="Logs"
      aside={
        <nav class="segments" aria-label="Logs">
          {tabs}
        </nav>
      }
    >
      {log.data ? <Text shown={log.data} /> : <Pending {...log} />}
    </Card>
  );
}

function Text({ shown }: { shown: Shown }): VNode {
  const box = useRef<HTMLPreElement>(null);
  const isFollowing = useRef(true);
  useLayoutEffect(() => {
    if (box.current && isFollowing.current) box.current.scrollTop = box.current.scrollHeight;
  });
  if (shown.bytes.length === 0) {
    return <Empty>{shown.is_complete ? "Nothing was written here." : "Nothing yet."}</Empty>;
  }
  const noteScroll = ({ currentTarget }: { currentTarget: HTMLElement }): void => {
    isFollowing.current =
      currentTarget.scrollHeight - currentTarget.scrollTop - currentTarget.clientHeight < 8;
  };
  const text = new TextDecoder().decode(shown.bytes, { stream: !shown.is_complete });
  return (
    <>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it */}
      <pre class="log" ref={box} tabIndex={0} onScroll={noteScroll}>
        {text.replace(TERMINAL_CODES, "")}
      </pre>
      {shown.is_tail && <p class="note">Only its end is kept here.</p>}
      {shown.next_offset > shown.bytes.length && (
        <p class="note">
          This is its end. <code>reins logs</code> prints all of it.
        </p>
      )}
    </>
  );
}
