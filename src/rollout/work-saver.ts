// `--save-work`: each step's changes, for a regrade, and one diff of the whole rollout, for people.
import { pipeline } from "node:stream/promises";
import { createGzip } from "node:zlib";
import { encode } from "../sandboxes/archive.js";
import type { Changes } from "../sandboxes/changes.js";
import type { Workspace } from "../sandboxes/sandbox.js";
import { copyWork, diffCopies } from "../sandboxes/saved-work.js";
import { messageOf } from "../scope/message.js";
import type { Scope } from "../scope/scope.js";
import type { Stoppable } from "../scope/stoppable.js";
import type { Recorder } from "./recorder.js";
import type { Stages } from "./stages.js";

/** An error can quote a path of the agent's making. */
const QUOTED_LENGTH_MAX = 300;
const NO_DIFF = "its diff could not be made";

/** A failure is a warning, or an agent could shed a bad score by leaving a file that cannot be read. */
export class WorkSaver {
  /** There is a whole copy of the work as the latest agent left it. */
  #hasCopy = false;

  constructor(
    private readonly workspace: Workspace,
    private readonly stages: Stages,
    private readonly recorder: Recorder,
  ) {}

  beforeAgents(): Promise<void> {
    return copyWork(this.workspace, "a");
  }

  /** To be called before the step's check, which changes files too. */
  async afterAgent(changes: Changes): Promise<void> {
    const { details } = this.recorder.evidence;
    const bytes = await this.#save(changes).catch(this.#warning("its work could not be saved"));
    details.saved_work = {
      workdir: changes.workdir,
      bytes: [...(details.saved_work?.bytes ?? []), bytes ?? null],
    };
    const copied = copyWork(this.workspace, "b").then(() => true);
    this.#hasCopy = (await copied.catch(this.#warning(NO_DIFF))) ?? false;
  }

  /** Only once the steps are over is it known which agent was the last. */
  async afterSteps(scope: Scope<Stoppable>): Promise<void> {
    if (!this.#hasCopy || this.recorder.interruption) return;
    const log = this.stages.log("diff");
    await diffCopies(this.workspace.copies, scope, (patch) => log.take(patch))
      .then(() => {
        this.recorder.evidence.details.diff_file = log.path;
      })
      .catch(this.#warning(NO_DIFF));
  }

  /** Adds one step's changes to their log, and gives how many bytes they take there. */
  async #save(changes: Changes): Promise<number> {
    const log = this.stages.log("changes");
    let bytes = 0;
    await pipeline(encode(changes.take()), createGzip({ level: 1 }), async (chunks) => {
      for await (const chunk of chunks) {
        log.write(chunk);
        bytes += chunk.length;
        if (log.isTruncated) throw new Error("it is too large");
      }
    });
    return bytes;
  }

  #warning(what: string): (error: unknown) => undefined {
    return (error) => void this.recorder.warn(`${what}: ${messageOf(error).slice(0, QUOTED_LENGTH_MAX)}`);
  }
}
