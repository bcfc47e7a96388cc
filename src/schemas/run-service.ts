import type { RawJson } from "../json/raw-json.js";
import type { ResultPage } from "./row.js";
import type { OfferedRecipe, RunRequest, Started, WaitQuery } from "./run.js";
import type { RunStatus } from "./summary.js";

/** Starting and following runs, on a state folder or through a gateway. Each call is safe to repeat under a name. */
export interface RunService {
  /** What the controllers have now, the one that was last loaded first. */
  recipes(): Promise<OfferedRecipe[]>;
  start(request: RunRequest, tasks: readonly RawJson[]): Promise<Started>;
  /** Without an index they follow the run's last task, and a repeat would add them again. */
  add(name: string, firstIndex: number | undefined, tasks: readonly RawJson[]): Promise<Started>;
  /** With `after`, waits until the run is done or its `version` is another. */
  status(name: string, query?: WaitQuery, signal?: AbortSignal): Promise<RunStatus>;
  results(name: string, query: WaitQuery, signal?: AbortSignal): Promise<ResultPage>;
  /** Stops what is running, and leaves the rest queued for a resume. With a `failure`, that is why. */
  interrupt(name: string, failure?: string): Promise<void>;
  cancel(name: string, tasks?: readonly number[]): Promise<void>;
}
