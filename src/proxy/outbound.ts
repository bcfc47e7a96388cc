import { isIP } from "node:net";
import { Agent, type Dispatcher, EnvHttpProxyAgent } from "undici";
import { AddressRanges } from "../sandboxes/network/address-ranges.js";
import { attempt } from "../scope/attempt.js";
import { KeyHeaders } from "./key-headers.js";

/** Whether an address is this machine's, or in one of NO_PROXY's ranges, which undici does not read. */
export function isReachedDirectly(hostname: string, noProxy: string): boolean {
  const address = hostname.replace(/^\[|\]$/g, "");
  if (!isIP(address)) return address === "localhost";
  const ranges = new AddressRanges().add("127.0.0.0/8", "0.0.0.0", "::1");
  for (const entry of noProxy.split(/[,\s]+/)) {
    const [, start = "", bits = ""] = /^\[?([^\]/]+)\]?(\/\d+)?$/.exec(entry) ?? [];
    if (isIP(start)) attempt(() => ranges.add(start + bits));
  }
  return ranges.has(address);
}

/** The way to each model server: direct, or through the HTTP proxy that the environment names. */
export class Outbound {
  readonly keyHeaders = new KeyHeaders();
  readonly #byOrigin = new Map<string, Dispatcher>();
  readonly #env = { ...process.env };

  constructor(private readonly silenceMsMax: number) {}

  /** Has no limit on connections: a cap here would be a hidden cap on calls in flight. */
  to(origin: string): Dispatcher {
    const dispatcher = this.#byOrigin.get(origin) ?? this.#open(new URL(origin));
    this.#byOrigin.set(origin, dispatcher);
    return dispatcher;
  }

  async close(): Promise<void> {
    await Promise.all(Array.from(this.#byOrigin.values(), (dispatcher) => dispatcher.destroy()));
  }

  #open({ protocol, hostname }: URL): Dispatcher {
    const env = this.#env;
    const timeouts = { headersTimeout: this.silenceMsMax, bodyTimeout: this.silenceMsMax };
    const noProxy = env.no_proxy ?? env.NO_PROXY ?? "";
    const names = [
      ...(protocol === "https:" ? ["https_proxy", "HTTPS_PROXY"] : []),
      "http_proxy",
      "HTTP_PROXY",
    ];
    const name = names.find((candidate) => env[candidate]);
    if (name === undefined || isReachedDirectly(hostname, noProxy)) return new Agent(timeouts);
    // As curl reads it.
    const proxy = env[name]?.includes("://") ? env[name] : `http://${env[name]}`;
    // Not quoted back, since it may hold a password.
    if (!URL.canParse(proxy) || !/^https?:/i.test(proxy))
      throw new Error(`${name} is not the address of an HTTP proxy`);
    return new EnvHttpProxyAgent({ httpProxy: proxy, httpsProxy: proxy, noProxy, ...timeouts });
  }
}
