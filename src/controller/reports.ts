import { bareReport, type Report } from "../rollout/report.js";

export const SHUTDOWN_MESSAGE = "local controller shutdown";
export const CLEANUP_MESSAGE = "cleanup not confirmed";

/** For a rollout that failed before any process was tried. */
export const infrastructureFault = (error: string): Report => ({
  ...bareReport("failed", error),
  fault: "infrastructure",
});
