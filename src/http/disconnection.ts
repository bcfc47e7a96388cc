import type { IncomingMessage } from "node:http";
import type { Socket } from "node:net";
import { UNWANTED } from "../scope/unwanted.js";

const controllers = new WeakMap<Socket, AbortController>();

/** Aborts when the caller goes away. A connection's requests share one, because it is slow to make. */
export function disconnection({ socket }: IncomingMessage): AbortController {
  const earlier = controllers.get(socket);
  if (earlier && !earlier.signal.aborted) return earlier;
  const controller = new AbortController();
  controllers.set(socket, controller);
  if (socket.destroyed) controller.abort();
  else if (!earlier) socket.once("close", () => controllers.get(socket)?.abort(UNWANTED));
  return controller;
}
