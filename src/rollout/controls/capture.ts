// Keeps what the controls may need of an agent's work. That must happen before the check, which changes files too.
import { type Archive, bounded } from "../../sandboxes/archive.js";
import { saveArchive } from "../../sandboxes/archive-file.js";
import { withPaths } from "../../sandboxes/changes.js";
import { within } from "../../scope/deadline.js";
import type { AgentRun } from "../stages.js";
import { HOOKS } from "./hooks.js";

const CAPTURED_BYTES_MAX = 10 * 2 ** 30;
const NAMES_MAX = 20;
/** A keeper tells that its tree is empty a moment after it tells of the root's end. */
const EMPTY_MS_MAX = 100;

/** Of one step. The archives are files of this machine. */
export interface Capture {
  hasChanges: boolean;
  /** The first of the hooks that it changed. */
  hookNames: string[];
  hooks?: string;
  /** All its other changes. Absent unless there are hooks or may be leftovers. */
  work?: string;
  /** Whether processes that it started were still running when the check began. Settles once they are stopped. */
  hadLeftovers: Promise<boolean> | boolean;
  /** Why some of it is missing. */
  failure?: unknown;
}

/** With `keepsAll`, its work is kept whether or not a question arises. */
export async function capture(
  { changes, ending: soFar, lingering }: Pick<AgentRun, "changes" | "ending" | "lingering">,
  freshPath: () => string,
  keepsAll: boolean,
): Promise<Capture> {
  const found: Capture = { hasChanges: false, hookNames: [], hadLeftovers: false };
  // An ACP agent stays itself until the end, so what it left is known only then.
  const staysItself = soFar.outcome.cause === "completed";
  const isLeft = lingering && (staysItself || !(await within(EMPTY_MS_MAX, "", lingering).catch(() => {})));
  if (isLeft)
    found.hadLeftovers = staysItself ? lingering.then(({ leftovers = [] }) => leftovers.length > 0) : true;

  async function* hooks(): Archive {
    for await (const [path, entry] of withPaths(changes.take({ only: HOOKS }))) {
      found.hasChanges = true;
      const isNamed = entry.kind !== "folder" && found.hookNames.length < NAMES_MAX;
      if (isNamed) found.hookNames.push(path);
      yield entry;
    }
  }
  const keep = (archive: Archive): Promise<string | undefined> =>
    saveArchive(bounded(archive, CAPTURED_BYTES_MAX), freshPath);
  try {
    found.hooks = await keep(hooks());
    if (keepsAll || isLeft || found.hookNames.length > 0)
      found.work = await keep(changes.take({ except: HOOKS }));
  } catch (error) {
    Object.assign(found, { hasChanges: true, failure: error });
  }
  return found;
}
