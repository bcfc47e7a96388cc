// `import { run } from "reins/run"`
import type { ResultRow } from "../schemas/row.js";
import type { FullSummary } from "../schemas/summary.js";
import { deferred } from "../scope/deferred.js";
import { Batch } from "./batch.js";
import type { OPTIONS } from "./options.js";
import { optionsFrom } from "./recipes/file.js";
import type { TaskInput } from "./task-spool.js";

export { RawJson } from "../json/raw-json.js";
export type { FullSummary as Summary } from "../schemas/summary.js";
export type { Reason } from "../scoring/reasons.js";

type CamelCase<Key> = Key extends `${infer Head}_${infer Rest}`
  ? `${Head}${Capitalize<CamelCase<Rest>>}`
  : Key;
type Value =
  string | number | boolean | readonly (string | number)[] | Readonly<Record<string, string | number>>;
/** These are about the command's own output and exit. */
const COMMAND_ONLY = ["out", "minReward", "dieWithParent"] as const;

/** `reins run`'s long options in camelCase, with their values as a recipe file has them. */
export type RunOptions = {
  [Key in Exclude<CamelCase<keyof typeof OPTIONS>, (typeof COMMAND_ONLY)[number]>]?: Value;
} & {
  /** A file's path, or the tasks themselves. */
  tasks: TaskInput;
  /** A file or, with `url`, the name of a controller's recipe. */
  recipe?: string;
  url?: string;
  key?: string;
  /** Stops the run, as Ctrl-C does. The loop then throws the signal's reason. */
  signal?: AbortSignal;
  /** For what `reins run` would say on stderr, such as why no controller takes the run. Default: a process warning. */
  onNotice?(message: string): void;
};

/** A line of `--out`, as `JSON.parse` would give it. */
export type Row = { [Key in keyof ResultRow]: Key extends "input" ? unknown : ResultRow[Key] };

/** Iterate once, for the rows in the order they end. Leaving the loop early stops the run. */
export interface Run extends AsyncIterable<Row>, AsyncDisposable {
  readonly name: Promise<string>;
  /** Resolves once the run has finished or stopped. Its `stop` says why, if it stopped itself. */
  readonly summary: Promise<FullSummary>;
}

const camelCase = (key: string): string => key.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase());

/** Starts a run at once: on this machine or, with `url`, on a gateway. */
export function run({
  tasks,
  recipe,
  url,
  key,
  signal,
  onNotice = process.emitWarning,
  ...given
}: RunOptions): Run {
  const left = new AbortController();
  const interrupted = AbortSignal.any([left.signal, ...(signal ? [signal] : [])]);
  const opening = (async () => {
    signal?.throwIfAborted();
    const misplaced = COMMAND_ONLY.find((name) => name in given);
    if (misplaced) throw new TypeError(`run() has no option "${misplaced}": it is the command line's alone.`);
    return Batch.open(
      { tasks, recipe, url, key, options: optionsFrom(given, "run()", camelCase) },
      { onNotice },
    );
  })();
  const over = new AbortController();
  let waiting: string | null = null;
  const summary = opening.then(async (batch) => {
    const onStatus = ({ summary: now }: { summary: FullSummary }): void => {
      if (now.waiting && now.waiting !== waiting) onNotice(now.waiting);
      waiting = now.waiting;
    };
    return (await batch.work({ interrupted, onStatus }).finally(() => over.abort())).summary;
  });
  const released = deferred();
  // A program may want only the summary, so what stays open for the rows does not keep its process alive.
  const closed = summary
    .catch(() => {})
    .then(async () => {
      await released.promise;
      await (await opening).close();
    })
    .catch(() => {});
  const name = opening.then(({ started }) => started.name);
  name.catch(() => {});

  async function dispose(): Promise<void> {
    left.abort();
    released.resolve();
    await closed;
  }

  async function* rows(): AsyncGenerator<Row> {
    try {
      const { backend, started } = await opening;
      for (let after = 0; ; ) {
        const isOver = over.signal.aborted;
        const page = await backend.runs
          .results(started.name, { after, wait: isOver ? 0 : 50 }, isOver ? undefined : over.signal)
          .catch((error: unknown) => {
            if (isOver || !over.signal.aborted) throw error;
          });
        signal?.throwIfAborted();
        for (const row of page?.rows ?? []) yield { ...row, input: row.input.value() } as Row;
        if (page?.done || (isOver && page?.rows.length === 0)) break;
        after = page?.next_after ?? after;
      }
      await summary;
    } finally {
      await dispose();
    }
  }

  return { name, summary, [Symbol.asyncIterator]: rows, [Symbol.asyncDispose]: dispose };
}
