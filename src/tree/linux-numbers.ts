// A sandbox is Linux wherever Reins runs, and other systems number their signals and errors differently.
import { getSystemErrorName } from "node:util";

/** Each from 1 on. */
const SIGNALS =
  "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS".split(
    " ",
  );
const ERRORS =
  "PERM NOENT SRCH INTR IO NXIO 2BIG NOEXEC BADF CHILD AGAIN NOMEM ACCES FAULT NOTBLK BUSY EXIST XDEV NODEV NOTDIR ISDIR INVAL NFILE MFILE NOTTY TXTBSY FBIG NOSPC SPIPE ROFS MLINK PIPE DOM RANGE DEADLK NAMETOOLONG NOLCK NOSYS NOTEMPTY LOOP".split(
    " ",
  );

export const linuxSignalName = (number: number): string => `SIG${SIGNALS[number - 1] ?? number}`;

export function linuxErrorName(number: number): string {
  return process.platform === "linux" ? getSystemErrorName(-number) : `E${ERRORS[number - 1] ?? number}`;
}
