import { within } from "../scope/deadline.js";
import { shutdown } from "../scope/shutdown.js";
import type { Controller } from "./controller.js";

/** A report that misses this is in the ledger, and the next controller sends it. */
const LAST_REPORTS_MS = 5000;

/** Stops what is running, then reports it. Rejects if cleanup is not confirmed. */
export async function shutDownController(controller: Controller, skip?: AbortSignal): Promise<void> {
  try {
    await shutdown(controller, { skip });
  } finally {
    await within(LAST_REPORTS_MS, "Reporting", controller.settled()).catch(() => {});
    controller.close();
  }
}
