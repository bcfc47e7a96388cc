import { createHmac, timingSafeEqual } from "node:crypto";
import type { IncomingHttpHeaders } from "node:http";
import { HttpError } from "./errors.js";

/** Who may call a route. `agent` also admits the key of the rollout that the path names. */
export type Audience = "anyone" | "agent" | "operator";

export interface AccessOptions {
  /** Empty for none. */
  key: string;
  /** Keeps a weak master key from being guessed from an agent's. */
  secret: string;
  /** Without a key, whether only this machine can connect. */
  isLoopback: boolean;
  /** A rollout's key ends with it. */
  hasEnded?(rolloutId: string): boolean;
}

/** Where the clients of Anthropic, Azure and Gemini put a key. */
const KEY_HEADERS = ["x-api-key", "api-key", "x-goog-api-key"];

export const isLoopbackName = (host: string): boolean =>
  /^(localhost|127(\.\d+){3}|::1|\[::1\])$/i.test(host);

/** Its time tells only how long a key is. */
const isSame = (offered: Buffer, key: Buffer): boolean =>
  offered.length === key.length && timingSafeEqual(offered, key);

export class Access {
  readonly #masterKey: Buffer;

  constructor(private readonly options: AccessOptions) {
    this.#masterKey = Buffer.from(options.key);
  }

  /** Derived and not stored, so it outlasts a restart, and ends with a change of the master key. */
  agentKey(rolloutId: string): string {
    const { secret, key } = this.options;
    return `reins-${createHmac("sha256", secret + key)
      .update(rolloutId)
      .digest("base64url")}`;
  }

  /** Says which of the audiences the caller is, or throws. */
  admit(headers: IncomingHttpHeaders, audience: Audience, rolloutId = ""): Audience {
    const { key, hasEnded } = this.options;
    if (!key) this.#refuseWebPages(headers);
    const offered = [
      /^bearer +(.+)$/i.exec(headers.authorization ?? "")?.[1],
      ...KEY_HEADERS.map((name) => headers[name]),
    ]
      .filter((text) => typeof text === "string")
      .map((text) => Buffer.from(text));
    const includes = (expected: Buffer): boolean => offered.some((one) => isSame(one, expected));
    if (key && includes(this.#masterKey)) return "operator";
    if (audience === "agent" && includes(Buffer.from(this.agentKey(rolloutId)))) {
      if (hasEnded?.(rolloutId)) throw new HttpError(401, "This key's rollout has ended");
      return audience;
    }
    if (!key) return "operator";
    if (audience === "anyone") return audience;
    throw new HttpError(401, "Invalid or missing API key");
  }

  /** Any page that the user visits can post to loopback, or point a name of its own there and read too. */
  #refuseWebPages({ host = "", origin }: IncomingHttpHeaders): void {
    if (this.options.isLoopback && !isLoopbackName(host.replace(/:\d+$/, ""))) {
      throw new HttpError(403, "Without a key, this gateway answers only to localhost");
    }
    if (origin !== undefined && origin.replace(/^https?:\/\//, "") !== host) {
      throw new HttpError(403, "Without a key, this gateway refuses requests from other sites");
    }
  }
}
