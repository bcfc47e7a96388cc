import { createHmac, timingSafeEqual } from "node:crypto";
import type { IncomingHttpHeaders } from "node:http";
import { APIS } from "../apis/index.js";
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

/** Besides `Authorization`. */
const KEY_HEADERS = [...new Set(APIS.flatMap((api) => api.keyHeaders("", {})))].filter(
  (name) => name !== "authorization",
);

export const isLoopbackName = (host: string): boolean =>
  /^(localhost|127(\.\d+){3}|::1|\[::1\])$/i.test(host);

/** Its time tells only how long a key is. */
const isSame = (offered: Buffer, key: Buffer): boolean =>
  offered.length === key.length && timingSafeEqual(offered, key);

/** Whether a request has this key, in any of the places for one. */
export function offers(headers: IncomingHttpHeaders, key: string): boolean {
  const isKey = (text: unknown): boolean =>
    typeof text === "string" && isSame(Buffer.from(text), Buffer.from(key));
  const bearer = /^bearer +(.+)$/i.exec(headers.authorization ?? "")?.[1];
  return isKey(bearer) || KEY_HEADERS.some((name = "") => isKey(headers[name]));
}

export class Access {
  constructor(private readonly options: AccessOptions) {}

  /** Derived and not stored, so it outlasts a restart, and ends with a change of the master key. */
  agentKey(rolloutId: string): string {
    return this.#derived("", rolloutId);
  }

  /** It admits no more than the agent's key does, but tells a script's calls to the judge from the agent's. */
  scriptsKey(rolloutId: string): string {
    return this.#derived("scripts", rolloutId);
  }

  /** Says which of the audiences the caller is, or throws. */
  admit(headers: IncomingHttpHeaders, audience: Audience, rolloutId = ""): Audience {
    const { key, hasEnded } = this.options;
    if (!key) this.#refuseWebPages(headers);
    const includes = (expected: string): boolean => offers(headers, expected);
    if (key && includes(key)) return "operator";
    if (
      audience === "agent" &&
      (includes(this.agentKey(rolloutId)) || includes(this.scriptsKey(rolloutId)))
    ) {
      if (hasEnded?.(rolloutId)) throw new HttpError(401, "This key's rollout has ended");
      return audience;
    }
    if (!key) return "operator";
    if (audience === "anyone") return audience;
    throw new HttpError(401, "Invalid or missing API key");
  }

  #derived(purpose: string, rolloutId: string): string {
    const { secret, key } = this.options;
    return `reins-${createHmac("sha256", purpose + secret + key)
      .update(rolloutId)
      .digest("base64url")}`;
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
