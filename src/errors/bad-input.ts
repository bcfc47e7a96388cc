/** A fault that is the user's to mend. The command line prints it and exits 2. */
export class BadInputError extends Error {
  override readonly name = "BadInputError";
  readonly code = "REINS_BAD_INPUT";
}

/** What was named does not exist. */
export class NotFoundError extends BadInputError {}
