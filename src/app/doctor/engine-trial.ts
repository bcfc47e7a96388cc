import type { SandboxSettings } from "../../recipe/sandbox-settings.js";
import { drawBlueprint } from "../../sandboxes/blueprint.js";
import { INSIDE } from "../../sandboxes/layout.js";
import { within } from "../../scope/deadline.js";
import { messageOf } from "../../scope/message.js";
import type { Check } from "./checks.js";
import { CASES } from "./conformance.js";
import { openSubject } from "./subject.js";

const CASE_MS_MAX = 3 * 60_000;

/** Runs the conformance suite in a sandbox with these settings, and tells of each case as it ends. */
export async function* tryEngine(
  settings: SandboxSettings,
  onProgress: (message: string) => void,
): AsyncGenerator<Check> {
  const request = { settings, folder: process.cwd(), command: [], started: [], imported: [], code: [] };
  const blueprint = await drawBlueprint(request, { onProgress });
  const { name } = blueprint.engine;
  const problem = (what: string, error: unknown): Check => ({
    name,
    status: "problem",
    detail: `${what}: ${messageOf(error)}`,
  });
  // The cases fill the work folder, which must not be one that the image has put files in.
  const subject = await openSubject({ ...blueprint, workdir: INSIDE.work }).catch((error) =>
    problem("it starts a sandbox", error),
  );
  if ("status" in subject) return yield subject;
  try {
    for (const { name: detail, run } of CASES) {
      yield await within(CASE_MS_MAX, "It", run(subject)).then(
        (): Check => ({ name, status: "ok", detail }),
        (error) => problem(detail, error),
      );
    }
  } finally {
    await subject.close();
  }
}
