import { NO_CALLS } from "../../src/scoring/calls.js";
import { declared, unobserved } from "../../src/scoring/evidence.js";
import { reportOf } from "../../src/scoring/report.js";

/** A stored report that knows nothing but the state, and whatever else is given. */
export const bareReport = (state, error = null, more = {}) =>
  reportOf({ ...declared(state, error), ...more }, NO_CALLS);

export const interruptedReport = (error, cause, clean) =>
  reportOf(unobserved("cancelled", error, cause, clean), NO_CALLS);
