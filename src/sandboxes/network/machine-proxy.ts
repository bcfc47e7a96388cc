// The HTTP proxy that this machine itself uses, as in a company.
import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import { isIP, type Socket } from "node:net";
import { Duplex, PassThrough } from "node:stream";
import { passingServer, withoutHopHeaders } from "./pass-request.js";

const PROXY_FAILURES = [407, 502, 503, 504];

export function proxyFor(host: string, scheme: "http" | "https"): URL | undefined {
  const setting = (name: string): string => process.env[name] || process.env[name.toUpperCase()] || "";
  const address = setting(`${scheme}_proxy`);
  const direct = [...setting("no_proxy").split(/[\s,]+/), "localhost"].map((it) => it.replace(/^\*?\./, ""));
  const isDirect = isIP(host) || direct.some((name) => name === "*" || `.${host}`.endsWith(`.${name}`));
  return address && !isDirect ? new URL(address.includes("://") ? address : `http://${address}`) : undefined;
}

export const isProxied = (host: string): boolean =>
  Boolean(proxyFor(host, "https") ?? proxyFor(host, "http"));

function requestTo(proxy: URL, options: http.RequestOptions & { headers: object }): http.ClientRequest {
  const { username, password, protocol, origin } = proxy;
  const credentials = username && {
    "proxy-authorization": `Basic ${btoa(unescape(`${username}:${password}`))}`,
  };
  const headers = { ...options.headers, ...credentials };
  return (protocol === "https:" ? https : http).request(origin, { ...options, headers, agent: false });
}

export async function tunnel(proxy: URL, path: string, signal: AbortSignal): Promise<Socket> {
  const request = requestTo(proxy, { method: "CONNECT", path, headers: { host: path } }).end();
  try {
    const [{ statusCode }, socket, head] = await once(request, "connect", { signal });
    socket.on("error", () => {}).unshift(head);
    socket.allowHalfOpen = true;
    if (statusCode === 200) return socket;
    socket.destroy();
    throw new Error(`this machine's proxy answered ${statusCode}`);
  } catch (error) {
    request.on("error", () => {}).destroy();
    throw error;
  }
}

/** Most proxies open no tunnel for plain HTTP. Each request goes to `host`, whatever host it names itself. */
export function plainHttpThrough(proxy: URL, host: string, onFailure: () => void): Duplex {
  const [requests, answers] = [new PassThrough(), new PassThrough()];
  const server = passingServer(({ method, url = "", headers }, response) => {
    if (!url.startsWith("/")) throw new Error(`this connection leads only to ${host}`);
    const request = requestTo(proxy, {
      method,
      path: `http://${host}${url}`,
      headers: { ...withoutHopHeaders(headers), host },
    });
    response.on("close", () => response.writableFinished || request.destroy());
    // A request that its client gave up ends with ECONNRESET.
    return request
      .on("error", ({ code }: NodeJS.ErrnoException) => code === "ECONNRESET" || onFailure())
      .on("response", ({ statusCode = 0 }) => PROXY_FAILURES.includes(statusCode) && onFailure());
  });
  server.emit("connection", Duplex.from({ readable: requests, writable: answers }));
  return Duplex.from({ readable: answers, writable: requests });
}
