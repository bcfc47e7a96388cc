import type { Runner } from "../controller/ports.js";
import type { LocalRunnerOptions } from "./options.js";
import { LocalWork } from "./work.js";

/** Runs rollouts as process trees, which end when this process does. */
export function localRunner(options: LocalRunnerOptions): Runner {
  return {
    launch: (ticket, claim) =>
      new LocalWork(ticket, options, () => {
        // A run's rollouts have random ids. Any other's is its user's choice.
        if (!claim.assignment) options.logs.discardEarlier(ticket.id);
        return options.plan(claim);
      }),
    recover: (ticket, claim, past) =>
      new LocalWork(ticket, options, claim && (() => options.plan(claim)), past),
  };
}
