import type { InfrastructureFault } from "./reasons.js";

/** Something went wrong around the agent, and it is known what. */
export class InfrastructureError extends Error {
  constructor(
    readonly reason: InfrastructureFault,
    message: string,
  ) {
    super(message);
  }
}
