import { lookup } from "node:dns/promises";
import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import { connect, isIP, type Socket } from "node:net";
import { messageOf } from "../../scope/message.js";
import type { Network } from "./network.js";

const CONNECT_MS_MAX = 30_000;

export class RefusedHost extends Error {}

export class UnreachedHost extends Error {
  constructor(
    readonly host: string,
    cause: unknown,
  ) {
    super(messageOf(cause), { cause });
  }
}

/** A connection out, and the host's own proxy if that is what it leads to. */
export interface OutboundConnection {
  socket: Socket;
  proxyHeaders?: Record<string, string>;
}

export function dial(network: Network, target: URL, isTunnel: boolean): Promise<OutboundConnection> {
  return connectOut(network, target, isTunnel).catch((error: unknown) => {
    throw error instanceof RefusedHost ? error : new UnreachedHost(target.hostname.slice(0, 253), error);
  });
}

/** Connects to the very address that was checked, or else through the proxy that this machine itself uses. */
async function connectOut(network: Network, target: URL, isTunnel: boolean): Promise<OutboundConnection> {
  const host = target.hostname.replace(/^\[|\]$|\.$/g, "");
  const port = Number(target.port || 80);
  if (!network.mayReach(host, port)) throw new RefusedHost(host);
  const proxy = proxyFor(host, isTunnel);
  // Behind a proxy, outside names often do not resolve.
  const found = await lookup(host, { all: true }).catch((error) => (proxy ? [] : Promise.reject(error)));
  const allowed = found.filter(({ address }) => network.mayConnect(host, address, port));
  if (found.length > 0 && allowed.length === 0) throw new RefusedHost(host);
  const signal = AbortSignal.timeout(CONNECT_MS_MAX);
  if (proxy && isTunnel) return { socket: await tunnel(proxy, `${target.hostname}:${port}`, signal) };
  const socket = proxy
    ? connect(Number(proxy.port || 80), proxy.hostname)
    : connect({ host, port, autoSelectFamily: true, lookup: (_, __, answer) => answer(null, allowed) });
  await once(socket, "connect", { signal }).catch((error) => {
    socket.destroy();
    throw error;
  });
  return { socket: socket.setNoDelay(), proxyHeaders: proxy && credentialsOf(proxy) };
}

function proxyFor(host: string, isTunnel: boolean): URL | undefined {
  const setting = (name: string): string => process.env[name] || process.env[name.toUpperCase()] || "";
  const address = setting(isTunnel ? "https_proxy" : "http_proxy");
  const direct = [...setting("no_proxy").split(/[\s,]+/), "localhost"].map((it) => it.replace(/^\*?\./, ""));
  const isDirect = isIP(host) || direct.some((name) => name === "*" || `.${host}`.endsWith(`.${name}`));
  return address && !isDirect ? new URL(address.includes("://") ? address : `http://${address}`) : undefined;
}

const credentialsOf = ({ username, password }: URL): Record<string, string> =>
  username ? { "proxy-authorization": `Basic ${btoa(unescape(`${username}:${password}`))}` } : {};

async function tunnel(proxy: URL, path: string, signal: AbortSignal): Promise<Socket> {
  const options = { method: "CONNECT", path, headers: { host: path, ...credentialsOf(proxy) }, agent: false };
  const request = (proxy.protocol === "https:" ? https : http).request(proxy.origin, options).end();
  try {
    const [{ statusCode }, socket, head] = await once(request, "connect", { signal });
    socket.unshift(head);
    if (statusCode === 200) return socket;
    socket.destroy();
    throw new Error(`this machine's proxy answered ${statusCode}`);
  } catch (error) {
    request.on("error", () => {}).destroy();
    throw error;
  }
}
