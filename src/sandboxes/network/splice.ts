import { Socket } from "node:net";
import type { Duplex } from "node:stream";

/** Its far end can then tell a connection that broke from one that ended. */
export function reset(connection: Duplex): void {
  if (connection.destroyed) return;
  // Only a plain socket that is still sending can be reset.
  if (connection instanceof Socket && !("encrypted" in connection) && !connection.writableEnded)
    connection.resetAndDestroy();
  else connection.destroy(new Error("reset"));
}

/** Joins two connections. Each direction ends by itself, and if either breaks, the other is reset. */
export async function splice(one: Duplex, other: Duplex): Promise<void> {
  const carry = (from: Duplex, to: Duplex): Promise<void> =>
    new Promise((resolve) => {
      const onClose = (): void => {
        if (from.errored || !from.readableEnded || !from.writableEnded) reset(to);
        resolve();
      };
      // The end of its sandbox looks like an end of data, and what is written after that is dropped.
      from.on("gone", () => from.writableEnded || reset(from));
      from.on("error", () => {}).pipe(to);
      if (from.closed) onClose();
      else from.once("close", onClose);
    });
  await Promise.all([carry(one, other), carry(other, one)]);
}
