import type { ServerResponse } from "node:http";
import { systemClock } from "../scope/clock.js";

const NOTHING = Buffer.alloc(0);
/** A caller that is still there after this long is taken to have read its answer. */
const READ_MS_MAX = 500;

/**
 * Whether a caller gave up in the very moment of its answer. Writing to such a caller succeeds, and only the reset
 * that its system sends back tells. Call this before the answer is ended.
 */
export function isLeftUnread(outgoing: ServerResponse, isStream: boolean): Promise<boolean> {
  const { socket } = outgoing;
  if (!socket || socket.destroyed) return Promise.resolve(true);
  return new Promise((resolve) => {
    const finish = (isUnread: boolean): void => {
      socket.off("close", onClose);
      resolve(isUnread);
    };
    const onClose = (hadError: boolean): void => finish(hadError || !outgoing.writableFinished);
    socket.once("close", onClose);
    // An empty write sends nothing, and fails if the caller had already gone.
    outgoing.prependOnceListener("finish", () =>
      socket.write(NOTHING, (error) => {
        // A stream's client may well hang up after the last event, with the end of the body unread.
        if (error || isStream) finish(Boolean(error));
        else systemClock.after(READ_MS_MAX, () => finish(false));
      }),
    );
  });
}
