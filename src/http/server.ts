import { once } from "node:events";
import { createServer, type Server } from "node:http";
import { type AddressInfo, isIPv6 } from "node:net";
import { BadInputError } from "../errors/bad-input.js";
import type { Stoppable } from "../scope/stoppable.js";
import { type ListenerOptions, requestListener } from "./app.js";
import type { Route } from "./route.js";

export const SERVER_SETTINGS = {
  /** Longer than clients keep an idle connection, so that they are the side that closes it. */
  keepAliveTimeout: 120_000,
  /** Thousands of agents may connect in the same instant. The system lowers this to its own limit. */
  backlog: 65_535,
};

export interface ServerOptions extends ListenerOptions {
  host: string;
  port: number;
}

/** `url` is where this machine reaches it. Stopping cuts every connection. */
export async function serveRoutes(
  routes: readonly Route[],
  options: ServerOptions,
): Promise<Stoppable & { url: string }> {
  const { host, port, log } = options;
  const server = createServer(SERVER_SETTINGS, requestListener(routes, options));
  const url = await listen(server, host, port);
  // Such as running out of descriptors, which passes as connections close.
  server.on("error", (err) => log.error({ err }, "Cannot accept a connection"));
  return {
    url,
    stop() {
      const closed = new Promise((resolve) => server.close(resolve));
      server.closeAllConnections();
      return closed;
    },
  };
}

/** Resolves to where this machine reaches it. */
export async function listen(server: Server, host: string, port: number): Promise<string> {
  try {
    await once(server.listen({ host, port, backlog: SERVER_SETTINGS.backlog }), "listening");
  } catch (cause) {
    const { code, message } = cause as NodeJS.ErrnoException;
    const reason = code === "EADDRINUSE" ? "it is in use. Choose another port" : message;
    throw new BadInputError(`Cannot listen on ${host} port ${port}: ${reason}.`, { cause });
  }
  const bound = server.address() as AddressInfo;
  const address = ["0.0.0.0", "::"].includes(bound.address) ? "127.0.0.1" : bound.address;
  return `http://${isIPv6(address) ? `[${address}]` : address}:${bound.port}`;
}
