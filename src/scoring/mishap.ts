import type { Mishap } from "./reasons.js";

/** Something went wrong around the agent, and it is known what. */
export class MishapError extends Error {
  constructor(
    readonly reason: Mishap,
    message: string,
  ) {
    super(message);
  }
}
