import type { ServerResponse } from "node:http";
import type { Socket } from "node:net";
import { systemClock } from "../scope/clock.js";

const NOTHING = Buffer.alloc(0);
/** A caller that is still there after this long is taken to have read its answer. */
const READ_MS_MAX = 500;

/** Of the latest answer on each connection. */
const receipts = new WeakMap<Socket, { bytesRead: number; onReset(): void }>();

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

/**
 * Calls back if a connection is reset before it carries another request. An answer that left in good time can still
 * be too late, since a sandbox's goes through this process once more. `onReset` is kept as long as the connection.
 */
export function watchForReset(socket: Socket, onReset: () => void): void {
  if (!receipts.has(socket)) socket.once("close", tellOfReset);
  receipts.set(socket, { bytesRead: socket.bytesRead, onReset });
}

function tellOfReset(this: Socket, hadError: boolean): void {
  const receipt = receipts.get(this);
  if (hadError && receipt?.bytesRead === this.bytesRead) receipt.onReset();
}
