import { createHash } from "node:crypto";
import { basename, resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { BadInputError } from "../rollout/bad-input.js";
import { QUEUE_NAME } from "../rollout/inspection.js";
import { mappedField } from "../runners/local/environment.js";
import type { Run } from "../store/runs.js";
import type { Store } from "../store/store.js";
import { GRACE_MS_DEFAULT } from "../tree/limits.js";
import type { RunSettings } from "./settings.js";
import type { TaskSpool } from "./task-spool.js";

/** What a run is, as it is stored. */
interface Spec {
  tasks_file: string;
  tasks_digest: string;
  agent: Record<string, unknown>;
  /** Every option that could change a result, by its flag. */
  options: Record<string, unknown>;
}

const SHOWN_LENGTH_MAX = 120;

/** Finds the run to resume, or creates one, and holds it for this process until the store closes. */
export async function openRun(
  store: Store,
  settings: RunSettings,
  spool: TaskSpool,
): Promise<{ run: Run; isResumed: boolean }> {
  const text = JSON.stringify(specOf(settings, spool));
  const spec: Spec = JSON.parse(text);
  // In one write, so that two processes started together cannot both create it, or both hold it.
  return store.write(() => {
    const earlier = earlierRun(store, settings, spec);
    if (earlier) refuseDifferences(earlier, spec);
    const total = spool.count * settings.samples;
    const run =
      earlier ?? store.runs.create({ name: settings.name ?? freeName(store, spec), total, spec: text });
    if (!store.runs.hold(run.id))
      throw new BadInputError(`The run "${run.name}" is going on in another process.`);
    return { run, isResumed: earlier !== undefined };
  });
}

function specOf(settings: RunSettings, spool: TaskSpool): Spec {
  const { limits, scripts = {}, envMap } = settings;
  const seconds = (ms: number | undefined): string | undefined => (ms ? `${ms / 1000}s` : undefined);
  // A literal may be a key, so only its digest is kept.
  const variables = Object.entries(envMap).map(([name, source]) => [
    `--env ${name}`,
    mappedField(source)
      ? source
      : `(digest ${createHash("sha256").update(source).digest("hex").slice(0, 8)})`,
  ]);
  return {
    tasks_file: settings.tasks === "-" ? "-" : resolve(settings.tasks),
    tasks_digest: spool.digest,
    agent: settings.subject.identity,
    options: {
      ...settings.subject.contents,
      "--samples": settings.samples,
      "--hide": settings.hiddenFields.toSorted(),
      "--timeout": seconds(limits.timeoutMs),
      "--grace": seconds(limits.graceMs ?? GRACE_MS_DEFAULT),
      "--memory": limits.memoryBytesMax,
      "--max-processes": limits.processesMax,
      "--setup": scripts.setup?.text,
      "--check": scripts.check?.text,
      "--teardown": scripts.teardown?.text,
      // The server's address is not here: one that broke down often comes back at another.
      "--model": settings.model?.name,
      "--train": settings.model?.isTraining || undefined,
      "--keep-leftovers": settings.keepsLeftovers,
      ...Object.fromEntries(variables),
    },
  };
}

function earlierRun(store: Store, { name, resumes }: RunSettings, spec: Spec): Run | undefined {
  if (name === QUEUE_NAME)
    throw new BadInputError(`"${name}" stands for the gateway's rollouts. Choose another --name.`);
  if (name !== undefined) {
    const named = store.runs.named(name);
    if (!named || resumes) return named;
    throw new BadInputError(
      `A run called "${name}" exists. Continue it with --resume, or choose another --name.`,
    );
  }
  if (!resumes) return undefined;
  return store.runs.all().find((run) => {
    const { tasks_file, tasks_digest, agent }: Spec = JSON.parse(run.spec);
    const isSameFile = tasks_file === spec.tasks_file || tasks_digest === spec.tasks_digest;
    return isSameFile && isDeepStrictEqual(agent, spec.agent);
  });
}

function refuseDifferences(run: Run, now: Spec): void {
  const then: Spec = JSON.parse(run.spec);
  const [before, after] = [then, now].map(({ agent, options }) => ({ ...agent, ...options }));
  const differences = Object.keys({ ...before, ...after })
    .filter((flag) => !isDeepStrictEqual(before?.[flag], after?.[flag]))
    .map((flag) => `${flag} was ${shown(before?.[flag])} and is now ${shown(after?.[flag])}`);
  if (then.tasks_digest !== now.tasks_digest) differences.unshift("the tasks have changed");
  if (differences.length === 0) return;
  throw new BadInputError(
    `Cannot resume the run "${run.name}": ${differences.join("; ")}. ` +
      "Change that back, or start a new run without --resume.",
  );
}

function shown(value: unknown): string {
  if (value === undefined) return "not set";
  const text = JSON.stringify(value);
  return text.length > SHOWN_LENGTH_MAX ? `${text.slice(0, SHOWN_LENGTH_MAX)}…` : text;
}

function freeName(store: Store, { tasks_file }: Spec): string {
  const file = tasks_file === "-" ? "stdin" : basename(tasks_file).replace(/(?<=.)\..*/s, "");
  // It will be typed into a shell.
  const stem = file.match(/[\p{L}\p{M}\p{N}_]+/gu)?.join("-") ?? "run";
  let number = 1;
  while (store.runs.named(`${stem}-${number}`)) number++;
  return `${stem}-${number}`;
}
