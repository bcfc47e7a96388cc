import http, { type ClientRequest, type IncomingMessage, type ServerResponse } from "node:http";
import { connect, isIP, type Socket } from "node:net";
import { type Duplex, pipeline } from "node:stream";
import { connect as connectSecurely } from "node:tls";
import { messageOf } from "../../scope/message.js";
import { isWithin } from "../layout.js";
import type { StreamChannel } from "../stream/channels.js";
import { dial, RefusedHost, UnreachedHost } from "./egress.js";
import { HostLog } from "./host-log.js";
import type { Network } from "./network.js";

/** Below the range that the kernel hands out, and no program's default. */
export const RELAY_PORT = 28_417;
const RELAY_ORIGIN = `http://127.0.0.1:${RELAY_PORT}`;
/** Longer than the gateway waits to hear of an answer that was left unread. */
const RECEIPT_MS_MAX = 1000;
const HOP_HEADERS = ["connection", "keep-alive", "proxy-connection", "proxy-authorization", "expect"];

/** A sandbox's only way out: to its own rollout's routes of the gateway, and as an HTTP proxy to allowed hosts. */
export class Relay {
  stage = "setup";
  readonly #routes: URL[] = [];
  #server: http.Server | undefined;

  /** `network` may be changed between stages. */
  constructor(
    public network: Network,
    readonly hosts = new HostLog(),
  ) {}

  /** Opens the way to a URL and all below it, and returns what it is called inside. */
  admit(url: string): string {
    const route = new URL(url);
    this.#routes.push(route);
    return RELAY_ORIGIN + route.pathname;
  }

  /** They are set even if every host is refused, so that each try is seen. */
  variables(): Record<string, string> {
    const lower = {
      http_proxy: RELAY_ORIGIN,
      https_proxy: RELAY_ORIGIN,
      no_proxy: this.network.unproxied.join(),
    };
    const upper = Object.entries(lower).map(([name, value]) => [name.toUpperCase(), value]);
    return { ...lower, ...Object.fromEntries(upper) };
  }

  serve(socket: StreamChannel): void {
    this.#server ??= http
      .createServer({ requestTimeout: 0, keepAliveTimeout: 0 }, (request, response) => {
        this.#forward(request, response).catch((error) => {
          const [status, text] = this.#refusal(error);
          response.writeHead(status, { "content-type": "text/plain" }).end(text);
        });
      })
      .on("connect", (request, client, head) => void this.#tunnel(request, client, head));
    this.#server.emit("connection", socket);
  }

  async #forward(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const url = new URL(request.url ?? "", RELAY_ORIGIN);
    const path = url.pathname + url.search;
    const { host: _, ...headers } = withoutHopHeaders(request.headers);
    const options = { method: request.method, path, headers };
    if (url.origin === RELAY_ORIGIN) {
      const route = this.#routes.find(({ pathname }) => isWithin(url.pathname, pathname));
      if (!route)
        return void response.writeHead(403).end("A sandbox reaches only its own rollout's routes.\n");
      const outgoing = http.request({
        ...options,
        // Otherwise the gateway would hang up before it could hear whether its answer was read.
        headers: { ...headers, host: route.host, connection: "keep-alive" },
        createConnection: () => connectToGateway(route, request.socket, response),
      });
      return pass(request, outgoing, response);
    }
    // Some clients send https through a proxy this way too, which would leave here unencrypted.
    if (url.protocol !== "http:") throw new Error("anything but http must be tunnelled with CONNECT");
    const { socket, proxyHeaders } = await dial(this.network, url, false);
    const outgoing = http.request({
      ...options,
      path: proxyHeaders ? url.origin + path : path,
      headers: { ...headers, ...proxyHeaders, host: url.host },
      createConnection: () => socket,
    });
    response.on("close", () => socket.destroy());
    return pass(request, outgoing, response);
  }

  async #tunnel(request: IncomingMessage, client: Duplex, head: Buffer): Promise<void> {
    client.on("error", () => {});
    try {
      const { socket } = await dial(this.network, new URL(`http://${request.url}`), true);
      client.write("HTTP/1.1 200 OK\r\n\r\n");
      socket.write(head);
      pipeline(client, socket, client, () => socket.destroy());
    } catch (error) {
      const [status, text] = this.#refusal(error);
      client.end(`HTTP/1.1 ${status} ${http.STATUS_CODES[status]}\r\n\r\n${text}`);
    }
  }

  #refusal(error: unknown): [status: number, text: string] {
    if (error instanceof UnreachedHost) this.hosts.add(this.stage, "unreached", error.host);
    if (!(error instanceof RefusedHost)) return [502, `Reins could not connect: ${messageOf(error)}\n`];
    const host = error.message.slice(0, 253);
    this.hosts.add(this.stage, "refused", host);
    return [403, `This sandbox may not reach ${host}. Reins's --network says what it may.\n`];
  }
}

/** The connection is reset if the client leaves its answer unread, as the client's own would be. */
function connectToGateway(route: URL, client: Duplex, response: ServerResponse): Socket {
  const [host, isSecure] = [route.hostname.replace(/^\[|\]$/g, ""), route.protocol === "https:"];
  const socket = connect({ host, port: Number(route.port) || (isSecure ? 443 : 80), noDelay: true });
  const outer = isSecure
    ? connectSecurely({ socket, host, servername: isIP(host) ? undefined : host })
    : socket;
  const hangUp = (isUnread: boolean): void => {
    clearTimeout(timer);
    client.off("gone", hangUp).off("data", onNextRequest);
    if (isUnread && !socket.destroyed && !socket.connecting) socket.resetAndDestroy();
    outer.destroy();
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

const withoutHopHeaders = (headers: http.IncomingHttpHeaders): http.IncomingHttpHeaders =>
  Object.fromEntries(Object.entries(headers).filter(([name]) => !HOP_HEADERS.includes(name)));

/** Rejects only before the answer has begun. Either side's hanging up is passed on, since the proxy records it. */
function pass(request: IncomingMessage, outgoing: ClientRequest, response: ServerResponse): Promise<void> {
  return new Promise((resolve, reject) => {
    outgoing.on("error", reject).on("response", (answer) => {
      try {
        response.writeHead(answer.statusCode ?? 0, withoutHopHeaders(answer.headers)).flushHeaders();
        pipeline(answer, response, () => {});
      } catch {
        // Node reads some answers that it will not write.
        response.destroy();
      }
      resolve();
    });
    if (request.socket.destroyed) outgoing.destroy();
    response.on("close", () => response.writableFinished || outgoing.destroy());
    request.pipe(outgoing);
  });
}
