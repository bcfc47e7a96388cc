export const STOP_CAUSES = ["cancelled", "shutdown", "completed", "capped"] as const;
/** Why an owner stops something. It becomes the outcome's cause unless an earlier one stands. */
export type StopCause = (typeof STOP_CAUSES)[number];

export interface StopOptions {
  /** Skip the grace period, also of a stop that is already under way. */
  force?: boolean;
  /** Default `cancelled`. */
  cause?: StopCause;
}

/** Anything that a scope can own. */
export interface Stoppable {
  /**
   * Resolves only once it has really stopped. While that is pending it is called again only to force it.
   * After a rejection it is called again to retry.
   */
  stop(options?: StopOptions): Promise<unknown>;
  /** Lets the scope drop a member that ends cleanly by itself. */
  readonly done?: Promise<{ readonly clean: boolean }>;
}
