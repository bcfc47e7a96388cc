import { Agent, type Dispatcher, request } from "undici";
import { BadInputError } from "../errors/bad-input.js";
import { RawJson, stringify } from "../json/raw-json.js";
import { withoutTrailingSlash } from "./urls.js";

const TIMEOUT_MS_DEFAULT = 30_000;
const DETAIL_LENGTH_MAX = 1000;

export interface ConnectionOptions {
  url: string;
  key?: string;
  /** How long the gateway may be silent. Default 30 s. */
  timeoutMs?: number;
}

export interface RequestOptions {
  query?: Record<string, string | number | boolean | readonly string[] | undefined>;
  body?: unknown;
  signal?: AbortSignal;
  /** For a route that waits before it answers: added to the timeout. Infinity waits for as long as it takes. */
  waitMs?: number;
}

export class GatewayError extends Error {
  override readonly name = "GatewayError";

  /** `status` is null if no answer came, and the request may or may not have taken effect. */
  constructor(
    message: string,
    readonly status: number | null,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

/** Requests to one gateway. Nothing is retried here: only the caller knows what is safe to repeat. */
export class Connection {
  readonly url: string;
  readonly #headers: Record<string, string>;
  readonly #timeoutMs: number;
  readonly #dispatcher = new Agent();

  constructor({ url, key, timeoutMs = TIMEOUT_MS_DEFAULT }: ConnectionOptions) {
    if (!/^https?:\/\//i.test(url) || !URL.canParse(url)) {
      throw new BadInputError(`The gateway's URL must look like http://localhost:8080, not "${url}".`);
    }
    this.url = withoutTrailingSlash(url);
    this.#headers = { "content-type": "application/json", ...(key && { authorization: `Bearer ${key}` }) };
    this.#timeoutMs = timeoutMs;
  }

  /** The answer's JSON as it was sent; `null` if it has none. */
  async raw(method: Dispatcher.HttpMethod, path: string, options: RequestOptions = {}): Promise<RawJson> {
    const body = await this.stream(method, path, options);
    try {
      return RawJson.parseUnlimited((await body.text()) || "null");
    } catch (error) {
      throw this.#unanswered(error, options.signal);
    }
  }

  async json<Answer>(method: Dispatcher.HttpMethod, path: string, options?: RequestOptions): Promise<Answer> {
    return (await this.raw(method, path, options)).value() as Answer;
  }

  /** The body of a successful answer, which the caller must read or destroy. */
  async stream(
    method: Dispatcher.HttpMethod,
    path: string,
    { query = {}, body, signal, waitMs = 0 }: RequestOptions = {},
  ): Promise<Dispatcher.ResponseData["body"]> {
    const timeoutMs = Number.isFinite(waitMs) ? this.#timeoutMs + waitMs : 0;
    const response = await request(this.url + path + queryString(query), {
      method,
      headers: this.#headers,
      body: body === undefined ? undefined : stringify(body),
      signal,
      dispatcher: this.#dispatcher,
      headersTimeout: timeoutMs,
      bodyTimeout: timeoutMs,
    }).catch((error: unknown) => {
      throw this.#unanswered(error, signal);
    });
    const status = response.statusCode;
    if (status < 300) return response.body;
    const detail = detailOf(await response.body.text().catch(() => ""));
    throw new GatewayError(`${this.url} answered ${status}: ${detail.slice(0, DETAIL_LENGTH_MAX)}`, status);
  }

  /** Fails the requests that are still in flight. */
  close(): Promise<void> {
    return this.#dispatcher.destroy();
  }

  #unanswered(error: unknown, signal: AbortSignal | undefined): unknown {
    if (signal?.aborted) return signal.reason;
    const { message, code } = error as NodeJS.ErrnoException;
    return new GatewayError(`No usable answer from ${this.url}: ${message || code}`, null, { cause: error });
  }
}

function queryString(query: NonNullable<RequestOptions["query"]>): string {
  const pairs = Object.entries(query).flatMap(([name, values]) =>
    [values ?? []].flat().map((value): [string, string] => [name, String(value)]),
  );
  return pairs.length > 0 ? `?${new URLSearchParams(pairs)}` : "";
}

function detailOf(text: string): string {
  try {
    return RawJson.parse(text).get("detail")?.asText() ?? text;
  } catch {
    return text;
  }
}

/** Turns a 404 into undefined. */
export function unlessMissing<Answer>(answer: Promise<Answer>): Promise<Answer | undefined> {
  return answer.catch((error: unknown) => {
    if (error instanceof GatewayError && error.status === 404) return undefined;
    throw error;
  });
}
