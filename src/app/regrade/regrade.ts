import { randomUUID } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { BadInputError } from "../../errors/bad-input.js";
import { RawJson } from "../../json/raw-json.js";
import { LEASE_MS_DEFAULT } from "../../schemas/claim.js";
import type { RunReport } from "../../schemas/evaluation.js";
import type { Inspection } from "../../schemas/inspection.js";
import type { RunRequest } from "../../schemas/run.js";
import { type Backend, gatewayBackend } from "../backend.js";
import { Batch, type Preparation } from "../batch.js";
import { localBackend, stateFolderOf } from "../local-backend.js";
import { type Options, requireModels, rulesFrom } from "../options.js";
import type { LoadedRecipe } from "../recipes/load.js";
import { slotsFor } from "../slots.js";
import { spoolTasks } from "../task-spool.js";
import { regradingRecipe } from "./recipe.js";

/** What was saved has been under a cap once already. */
const LOG_BYTES_MAX = 1024 ** 3;

export interface RegradeRequest {
  run: string;
  options: Options & { output_only?: boolean };
  /** Where the run is. It must stay open until the new run has ended. */
  inspection: Inspection;
  url?: string;
  key?: string;
}

/** A new run of an old one's tasks, in which its saved outputs stand in for the agent. The check runs here. */
export async function openRegrade(
  { run, options: given, inspection, url, key }: RegradeRequest,
  { onNotice, onChecked }: Preparation,
): Promise<Batch> {
  const earlier = await inspection.report({ run });
  if (earlier.created_at === null)
    throw new BadInputError(`"${run}" is no run: its rollouts are a trainer's, and have no tasks in order.`);
  if (earlier.is_live)
    throw new BadInputError(
      `The run "${run}" is still going on. Regrade it once it has finished or stopped.`,
    );
  const options = { max_log: LOG_BYTES_MAX, ...given, samples: earlier.rules.samples };
  const loaded = await regradingRecipe(earlier, options, inspection, url !== undefined, {
    records: [stateFolderOf(options)],
    onNotice,
  });
  const request = {
    ...regradingRules(earlier, options, url === undefined),
    recipe: `regrade-${randomUUID().slice(0, 8)}`,
    regrades: run,
  };
  requireModels(loaded.recipe, request);
  onChecked?.(options, loaded);
  const spool = await spoolTasks(tasksOf(inspection, run), loaded.recipe, options);
  const backend =
    url === undefined
      ? localBackend(loaded, options, onNotice)
      : ownControllerAt(url, key ?? "", request.recipe, loaded, options, onNotice);
  return Batch.queue(backend, spool, request, options, onNotice);
}

/** The model's settings are kept only so that the two runs can be compared. It has no address, so it gets no call. */
function regradingRules(
  { rules }: RunReport,
  options: Options,
  needsUrl: boolean,
): Omit<RunRequest, "recipe"> {
  const { task_name, samples, max_calls, max_tokens, model } = rules;
  // What had no score before has none again, however many such rollouts stand in a row.
  return {
    ...rulesFrom(options, { needsUrl }),
    task_name,
    samples,
    max_calls,
    max_tokens,
    max_faults: 0,
    model: model && { ...model, url: undefined },
  };
}

async function* tasksOf(inspection: Inspection, run: string): AsyncGenerator<RawJson | undefined> {
  const input = Readable.from(
    await inspection.export({ run, format: "jsonl", where: ["sample=0"], unfinished: true }),
  );
  for await (const line of createInterface({ input })) yield new RawJson(line).get("input");
}

/** No route takes a command, so this process joins the gateway as the one controller that has the new recipe. */
async function ownControllerAt(
  url: string,
  key: string,
  name: string,
  loaded: LoadedRecipe,
  options: Options,
  onTrouble: (message: string) => void,
): Promise<Backend> {
  const [{ startController }, backend] = await Promise.all([
    import("../controller.js"),
    gatewayBackend(url, key, onTrouble),
  ]);
  const state = mkdtempSync(join(tmpdir(), "reins-regrade-"));
  const slots = slotsFor(options, onTrouble);
  const recipes = new Map([[name, { ...loaded, name, defaults: {} }]]);
  const settings = {
    url,
    agentUrl: url,
    key,
    sharesKey: false,
    takesRunsOnly: true,
    state,
    slots,
    leaseMs: LEASE_MS_DEFAULT,
    pollMs: 0,
    recipes,
  };
  const worker = await startController(
    { ...settings, max_log: options.max_log },
    { onTrouble },
    AbortSignal.timeout(30_000),
  );
  async function close(): Promise<void> {
    await worker.stop().finally(() => backend.close());
    rmSync(state, { recursive: true, force: true });
  }
  return { ...backend, slots, work: async () => worker, close };
}
