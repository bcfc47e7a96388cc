import type { LookupAddress } from "node:dns";
import { lookup } from "node:dns/promises";
import { once } from "node:events";
import { connect, type OnReadOpts, type Socket } from "node:net";
import type { Duplex } from "node:stream";
import { isProxied, plainHttpThrough, proxyFor, tunnel } from "./machine-proxy.js";
import type { Network } from "./network.js";

export const CONNECT_MS_MAX = 30_000;
/** Behind a proxy, a firewall often drops what does not go through it. */
const PAST_PROXY_MS_MAX = 3000;

const READ_BYTES = { first: 2 ** 14, large: 2 ** 19 };

export class RefusedHost extends Error {}

/** Behind a proxy, outside names often do not resolve, and then the list is empty. */
export async function addressesOf(network: Network, host: string, port?: number): Promise<LookupAddress[]> {
  if (!network.mayReach(host, port)) throw new RefusedHost(host);
  const found = await lookup(host, { all: true }).catch((error) =>
    isProxied(host) ? [] : Promise.reject(error),
  );
  const allowed = found.filter(({ address }) => network.mayConnect(host, address, port));
  if (found.length > 0 && allowed.length === 0) throw new RefusedHost(host);
  return allowed;
}

/** Connects to the very address that was checked, or else through the proxy that this machine itself uses. */
export async function dial(
  network: Network,
  host: string,
  port: number,
  onLateFailure: () => void,
): Promise<Duplex> {
  const addresses = await addressesOf(network, host, port);
  const [plain, secure] = [proxyFor(host, "http"), proxyFor(host, "https")];
  const proxy = port === 80 ? plain : port === 443 ? secure : (secure ?? plain);
  if (!proxy) return connectTo(addresses, port, CONNECT_MS_MAX);
  if (port === 80) return plainHttpThrough(proxy, host, onLateFailure);
  const tunnelled = tunnel(proxy, `${host}:${port}`, AbortSignal.timeout(CONNECT_MS_MAX));
  if (port === 443) return tunnelled;
  // Many proxies tunnel only to 443. A database's client would go directly, and a browser would ask for the page.
  return tunnelled
    .catch(() => connectTo(addresses, port, PAST_PROXY_MS_MAX))
    .catch((error) =>
      plain ? plainHttpThrough(plain, `${host}:${port}`, onLateFailure) : Promise.reject(error),
    );
}

/** Node reads 64 KiB at a time, and each piece wakes two processes on its way in. */
function inLargePieces(take: (piece: Buffer) => boolean): OnReadOpts {
  let buffer = Buffer.allocUnsafeSlow(READ_BYTES.first);
  function callback(size: number): boolean {
    const piece = buffer.subarray(0, size);
    if (size < buffer.length / 4) return take(Buffer.from(piece));
    buffer = Buffer.allocUnsafeSlow(READ_BYTES.large);
    return take(piece);
  }
  return { buffer: () => buffer, callback };
}

async function connectTo(addresses: LookupAddress[], port: number, timeoutMs: number): Promise<Socket> {
  if (addresses.length === 0) throw new Error("it has no address");
  const socket: Socket = connect({
    host: "checked",
    lookup: (_, __, answer) => process.nextTick(answer, null, addresses),
    port,
    autoSelectFamily: true,
    allowHalfOpen: true,
    noDelay: true,
    onread: inLargePieces((piece) => socket.push(piece)),
  });
  await once(socket, "connect", { signal: AbortSignal.timeout(timeoutMs) }).catch((error) => {
    socket.destroy();
    throw error;
  });
  return socket.on("error", () => {});
}
