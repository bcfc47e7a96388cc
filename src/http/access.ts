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
}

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
    if (!this.options.key) {
      this.#refuseWebPages(headers);
      return "operator";
    }
    const offered = [/^bearer +(.+)$/i.exec(headers.authorization ?? "")?.[1], headers["x-api-key"]]
      .filter((key) => typeof key === "string")
      .map((key) => Buffer.from(key));
    const includes = (expected: Buffer): boolean => offered.some((key) => isSame(key, expected));
    if (includes(this.#masterKey)) return "operator";
    if (audience === "anyone") return audience;
    if (audience === "agent" && includes(Buffer.from(this.agentKey(rolloutId)))) return audience;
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
