// Requests to one repository of a registry, as the OCI distribution specification and Docker's token scheme have them.
import { Agent, type Dispatcher, EnvHttpProxyAgent, request } from "undici";
import { parseOrUndefined } from "../../json/raw-json.js";
import { textOf } from "../../json/values.js";
import { loginFor } from "./logins.js";
import { isOnDockerHub, isOnLoopback } from "./reference.js";
import { certificatesFor, type Location } from "./registry-settings.js";
import { TemporaryError } from "./retry.js";

const SILENCE_MS_MAX = 60_000;
const REDIRECTS_MAX = 5;
const DOCUMENT_BYTES_MAX = 16 * 1024 * 1024;
/** A host that has never answered may be a wrong address, which is not worth waiting for. */
const FIRST_CONTACT_TRIES = 3;

export type Answer = Dispatcher.ResponseData;
type Headers = Record<string, string | undefined>;
type Request = { method?: "POST"; headers: Headers; body?: string; signal: AbortSignal | undefined };

interface Host {
  dispatcher: Dispatcher;
  /** Known once it has answered. */
  origin?: string;
}

const hosts = new Map<string, Host>();

function hostOf(location: Location): Host {
  const known = hosts.get(location.host);
  if (known) return known;
  const tls = { ...certificatesFor(location.host), rejectUnauthorized: !location.isInsecure };
  const options = { connect: tls, headersTimeout: SILENCE_MS_MAX, bodyTimeout: SILENCE_MS_MAX };
  const dispatcher = isOnLoopback(location)
    ? new Agent(options)
    : new EnvHttpProxyAgent({ ...options, requestTls: tls });
  hosts.set(location.host, { dispatcher });
  return hostOf(location);
}

export const brokenOff = (error: unknown, madeProgress = false): TemporaryError =>
  new TemporaryError(`the download broke off (${(error as Error).message})`, { madeProgress });

export async function documentIn({ body }: Answer): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  try {
    for await (const chunk of body) {
      bytes += chunk.length;
      if (bytes > DOCUMENT_BYTES_MAX) break;
      chunks.push(chunk);
    }
  } catch (error) {
    throw brokenOff(error);
  }
  if (bytes > DOCUMENT_BYTES_MAX) throw new Error("the registry sent a description of over 16 MiB");
  return Buffer.concat(chunks);
}

export class RegistryConnection {
  readonly #host: Host;
  #authorization: string | undefined;

  constructor(private readonly location: Location) {
    this.#host = hostOf(location);
  }

  /** `path` is below the repository. Throws unless it succeeds. */
  async get(path: string, headers: Headers, signal?: AbortSignal): Promise<Answer> {
    const send = (): Promise<Answer> =>
      this.#toRegistry(`/v2/${this.location.repository}/${path}`, {
        headers: { ...headers, authorization: this.#authorization },
        signal,
      });
    let answer = await send();
    if (answer.statusCode === 401) {
      await answer.body.dump();
      this.#authorization = await this.#signIn(String(answer.headers["www-authenticate"]), signal);
      answer = await send();
    }
    // The store that a blob is in gets no login, and cannot ask for one.
    let url = `${this.#host.origin}/v2/${this.location.repository}/${path}`;
    for (let hops = 0; hops < REDIRECTS_MAX && answer.statusCode >= 300 && answer.headers.location; hops++) {
      await answer.body.dump();
      const next = new URL(String(answer.headers.location), url);
      const authorization = next.origin === this.#host.origin ? this.#authorization : undefined;
      url = next.href;
      answer = await this.#send(url, { headers: { ...headers, authorization }, signal });
    }
    return this.#succeeded(answer);
  }

  async #toRegistry(path: string, options: Request): Promise<Answer> {
    const { host, isInsecure } = this.location;
    const send = async (origin: string): Promise<Answer> => {
      const answer = await this.#send(origin + path, options);
      this.#host.origin = origin;
      return answer;
    };
    if (this.#host.origin) return send(this.#host.origin);
    const secure = send(`https://${isOnDockerHub(this.location) ? "registry-1.docker.io" : host}`);
    return isInsecure ? secure.catch(() => send(`http://${host}`)) : secure;
  }

  #send(url: string, options: Request): Promise<Answer> {
    const { dispatcher, origin } = this.#host;
    return request(url, { ...options, dispatcher }).catch((error) => {
      const message = `${new URL(url).host} cannot be reached (${error.message || error.code})`;
      throw new TemporaryError(message, origin ? {} : { triesMax: FIRST_CONTACT_TRIES });
    });
  }

  async #signIn(challenge: string, signal?: AbortSignal): Promise<string | undefined> {
    const login = await loginFor(this.location);
    const basic = login && "basic" in login ? `Basic ${login.basic}` : undefined;
    if (!/^bearer/i.test(challenge)) return basic;
    const { realm = "", service = "" } = Object.fromEntries(
      Array.from(challenge.matchAll(/(\w+)="([^"]*)"/g), ([, name, value]) => [name, value]),
    );
    if (!/^https:/.test(realm) && !(this.location.isInsecure && /^http:/.test(realm)))
      throw new Error("its registry asks for a login at an address that is not HTTPS");
    const query = new URLSearchParams({ service, scope: `repository:${this.location.repository}:pull` });
    const answer = await (login && "refreshToken" in login
      ? this.#send(realm, {
          method: "POST",
          signal,
          headers: { "content-type": "application/x-www-form-urlencoded" },
          body: `${query}&client_id=reins&grant_type=refresh_token&refresh_token=${encodeURIComponent(login.refreshToken)}`,
        })
      : this.#send(`${realm}${realm.includes("?") ? "&" : "?"}${query}`, {
          headers: { authorization: basic },
          signal,
        }));
    const granted = parseOrUndefined(String(await documentIn(await this.#succeeded(answer))));
    return `Bearer ${textOf(granted?.get("token")) || textOf(granted?.get("access_token"))}`;
  }

  async #succeeded(answer: Answer): Promise<Answer> {
    const { statusCode: status, headers } = answer;
    if (status < 300) return answer;
    const said = parseOrUndefined(String(await documentIn(answer)))?.get("errors", 0, "message");
    const message = `${this.location.host} answered ${status}${said ? ` (${textOf(said).slice(0, 200)})` : ""}`;
    const after = String(headers["retry-after"]);
    const waitMs = Number(after) * 1000 || Date.parse(after) - Date.now() || 0;
    if (status === 429 || status === 408 || status >= 500)
      throw new TemporaryError(message, { isRateLimit: status === 429, waitMs });
    const isDenied = status === 401 || status === 403;
    throw new Error(isDenied ? `${message}. Check its name, or sign in with docker or podman` : message);
  }
}
