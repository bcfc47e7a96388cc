/** An option cannot have this value. The message says what to give. Commander knows such an error by its code. */
export class BadValueError extends Error {
  readonly code = "commander.invalidArgument";
  readonly exitCode = 1;
}
