// Answers the page's requests from the data in its own file, when `--html` made it.

import { withPlainLetters } from "../src/json/escapes.js";
import { gridPage, type TASK_FILTERS } from "../src/schemas/grid.js";
import type { LogChunk, RolloutDetail, RolloutPage } from "../src/schemas/inspection.js";
import type { LogName } from "../src/schemas/logs.js";
import type { SavedParts } from "../src/schemas/saved-page.js";
import { isTerminal } from "../src/schemas/states.js";
import { patternOf } from "../src/scoring/last-line.js";

type Query = Record<string, string | undefined>;

const parsed = <Part>(element: Element | null): Part => JSON.parse(element?.textContent ?? "null");

/** Null on a page that has a server. */
export const saved = parsed<SavedParts["head"] | null>(document.querySelector("script.head"));

const elements = new Map<RolloutDetail, Element>(
  Array.from(document.querySelectorAll("script.rollout"), (element) => [parsed(element), element]),
);
const contentsOf = (rollout: RolloutDetail): SavedParts["contents"] =>
  parsed(elements.get(rollout)?.nextElementSibling ?? null);

const SORT_KEYS: Record<string, (rollout: RolloutDetail, at: number) => number> = {
  oldest: (_, at) => at,
  newest: (_, at) => -at,
  longest: ({ duration_ms }) => -(duration_ms ?? -Infinity),
  "lowest-reward": ({ score }) => score ?? Infinity,
  "highest-reward": ({ score }) => -(score ?? -Infinity),
};

function isListed(rollout: RolloutDetail, query: Query): boolean {
  const { state, last_line, cause } = rollout;
  const own: Query = {
    run: rollout.run,
    state,
    cause: isTerminal(state) ? (cause ?? "none") : undefined,
    reason: rollout.reason ?? "",
    pattern: last_line === null ? undefined : patternOf(last_line),
    task: String(rollout.index),
    interrupted: String(rollout.status === "interrupted"),
    unconfirmed: String(rollout.is_unconfirmed),
  };
  const isWanted = Object.entries(own).every(
    ([name, value]) => query[name] === undefined || query[name] === value,
  );
  if (!isWanted || rollout.is_replaced !== (query.replaced === "true")) return false;
  const search = query.search?.toLowerCase();
  if (!search || rollout.id.startsWith(search)) return true;
  const logs = Object.values(contentsOf(rollout).logs).map(({ text }) => text);
  return [rollout.error, withPlainLetters(rollout.input), ...logs].some((text) =>
    text?.toLowerCase().includes(search),
  );
}

function list(query: Query): RolloutPage {
  const keyOf = SORT_KEYS[query.sort ?? ""] ?? (() => 0);
  const found = [...elements.keys()]
    .filter((rollout) => isListed(rollout, query))
    .map((rollout, at) => ({ rollout, key: keyOf(rollout, at) }))
    .sort((a, b) => a.key - b.key || 0);
  const start = Number(query.cursor ?? 0);
  const end = start + Number(query.limit);
  return {
    items: found.slice(start, end).map(({ rollout }) => rollout),
    cursor: end < found.length ? String(end) : null,
  };
}

function grid(run: string, { first = "0", passes }: Query): object {
  const rows = [...elements.keys()]
    .filter((rollout) => rollout.run === run && !rollout.is_replaced)
    .map((rollout, at) => ({ ...rollout, task_index: rollout.index ?? at }))
    .filter(({ task_index }) => task_index >= Number(first))
    .sort((a, b) => a.task_index - b.task_index || (a.sample ?? 0) - (b.sample ?? 0));
  const filter = passes as (typeof TASK_FILTERS)[number] | undefined;
  return gridPage(rows, ({ task_name, input_preview }) => ({ task_name, input_preview }), filter);
}

function logOf(rollout: RolloutDetail, name: LogName): LogChunk {
  const { text = "", isCut = false } = contentsOf(rollout).logs[name] ?? {};
  const bytes = new TextEncoder().encode(text);
  const base64 = btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
  return { id: rollout.id, base64, offset: 0, next_offset: bytes.length, is_tail: isCut, is_complete: true };
}

/** Undefined for what the file does not hold. */
export function savedAnswer(address: string): unknown {
  const [path = "", search] = address.split("?");
  const query: Query = Object.fromEntries(new URLSearchParams(search));
  const [route, id, part, name] = path.split("/").map(decodeURIComponent);
  const { overviews = [], comparison } = saved ?? {};
  const overview = overviews.findLast(({ selected }) => (query.run ?? selected?.name) === selected?.name);
  const run = overview?.selected;
  if (route === "overview") return overview;
  if (route === "compare")
    return query.a === comparison?.a.name && query.b === comparison?.b.name ? comparison : undefined;
  if (route === "grid")
    return run && { run: run.name, samples: run.rules.samples ?? 1, ...grid(run.name, query) };
  if (route !== "rollouts") return undefined;
  if (id === undefined) return list(query);
  const rollout = [...elements.keys()].find((each) =>
    query.exact ? each.id === id : each.id.startsWith(id),
  );
  if (!rollout || !part) return rollout;
  if (part === "logs") return logOf(rollout, name as LogName);
  const { steps, diff } = contentsOf(rollout);
  return part === "diff"
    ? diff
    : { steps: steps.slice(Number(query.offset ?? 0)), next_offset: steps.length };
}
