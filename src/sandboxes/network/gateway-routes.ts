import http, { type ClientRequest, type IncomingMessage, type ServerResponse } from "node:http";
import { connect, isIP, type Socket } from "node:net";
import type { Duplex } from "node:stream";
import { connect as connectSecurely } from "node:tls";
import { isWithin } from "../layout.js";
import { passingServer, withoutHopHeaders } from "./pass-request.js";

/** On a sandbox's loopback. Below the range that the kernel hands out, and no program's default. */
export const GATEWAY_PORT = 28_417;
const ORIGIN = `http://127.0.0.1:${GATEWAY_PORT}`;
/** Longer than the gateway waits to hear of an answer that was left unread. */
const RECEIPT_MS_MAX = 1000;
/** For the rest of a request whose client has gone. */
const SEND_MS_MAX = 1000;

/** A sandbox's way to its own rollout's routes of the gateway, and to no others. */
export class GatewayRoutes {
  readonly #routes: URL[] = [];
  #server: http.Server | undefined;

  /** Opens the way to a URL and all below it, and returns what it is called inside. */
  admit(url: string): string {
    const route = new URL(url);
    this.#routes.push(route);
    return ORIGIN + route.pathname;
  }

  serve(client: Duplex): void {
    this.#server ??= passingServer((request, response) => this.#open(request, response));
    this.#server.emit("connection", client);
  }

  #open(request: IncomingMessage, response: ServerResponse): ClientRequest | undefined {
    const url = new URL(request.url ?? "", ORIGIN);
    const route = this.#routes.find(({ pathname }) => isWithin(url.pathname, pathname));
    if (!route || url.origin !== ORIGIN)
      return void response.writeHead(403).end("A sandbox reaches only its own rollout's routes.\n");
    return http.request({
      method: request.method,
      path: url.pathname + url.search,
      // Otherwise the gateway would hang up before it could hear whether its answer was read.
      headers: { ...withoutHopHeaders(request.headers), host: route.host, connection: "keep-alive" },
      createConnection: () => connectToGateway(route, request.socket, response),
    });
  }
}

/** The connection is reset if the client leaves its answer unread, as the client's own would be. */
function connectToGateway(route: URL, client: Duplex, response: ServerResponse): Socket {
  const [host, isSecure] = [route.hostname.replace(/^\[|\]$/g, ""), route.protocol === "https:"];
  const socket = connect({ host, port: Number(route.port) || (isSecure ? 443 : 80), noDelay: true });
  const outer = isSecure
    ? connectSecurely({ socket, host, servername: isIP(host) ? undefined : host })
    : socket;
  const close = (isUnread: boolean): void => {
    clearTimeout(timer);
    if (isUnread && !socket.destroyed && !socket.connecting) socket.resetAndDestroy();
    outer.destroy();
  };
  const hangUp = (isUnread: boolean): void => {
    client.off("gone", hangUp).off("data", onNextRequest);
    if (response.headersSent || !(socket.connecting || outer.writableLength > 0)) return void close(isUnread);
    // After Reins has been suspended, a request and its client's hanging up arrive together. The request must
    // still go out, or nobody would learn that an agent gave up a call.
    timer ??= setTimeout(close, SEND_MS_MAX, true).unref();
    setImmediate(() => outer.write("", () => close(true)));
  };
  const onNextRequest = (): void => hangUp(false);
  let timer: NodeJS.Timeout | undefined;
  client.on("gone", hangUp);
  response.prependListener("close", () => {
    if (!response.writableFinished) return hangUp(true);
    timer = setTimeout(hangUp, RECEIPT_MS_MAX, false).unref();
    client.on("data", onNextRequest);
  });
  socket.on("error", () => {});
  return outer.on("error", () => {});
}
