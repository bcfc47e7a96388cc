export const EXIT_USAGE = 2;
export const EXIT_REINS_FAILED = 125;

/** An error from any layer marks itself as the user's to mend with `code: "REINS_BAD_INPUT"`. */
export function exitStatusOf(error: unknown): number {
  const isBadInput = error instanceof Error && "code" in error && error.code === "REINS_BAD_INPUT";
  return isBadInput ? EXIT_USAGE : EXIT_REINS_FAILED;
}
