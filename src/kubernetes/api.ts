import { once, setMaxListeners } from "node:events";
import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import { text } from "node:stream/consumers";
import { pause } from "../scope/deadline.js";
import type { Credentials } from "./credentials.js";

/** The server is told too, so that it does not carry out a request long after it was given up. */
export const REQUEST_MS_MAX = 15_000;
const RETRY_AFTER_MS_MAX = 60_000;
/** With these, no connection was ever made. */
const UNSENT_CODES = ["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN"];

const PATHS = { jobs: "/apis/batch/v1", pods: "/api/v1", events: "/api/v1", configmaps: "/api/v1" };
export type Resource = keyof typeof PATHS;

export interface ApiRequest {
  method?: "GET" | "POST" | "DELETE";
  resource: Resource;
  /** One object, or a subresource of it. */
  name?: string;
  query?: Record<string, string | number | boolean | undefined>;
  body?: unknown;
  signal?: AbortSignal;
}

export class ApiError extends Error {
  override readonly name = "ApiError";

  /** `status` is null if no answer came. */
  constructor(
    message: string,
    readonly status: number | null,
    readonly mayHaveApplied: boolean,
  ) {
    super(message);
  }
}

export const statusOf = (error: unknown): number | null => (error instanceof ApiError ? error.status : null);

/** One namespace of a cluster, as plain JSON: the official client's typed calls drop fields that they do not know. */
export class Api {
  #notBefore = 0;
  readonly #closed = new AbortController();
  readonly #requests = new Set<http.ClientRequest>();

  constructor(
    private readonly credentials: Credentials,
    readonly namespace: string,
  ) {
    // After a 429, every call waits on it.
    setMaxListeners(0, this.#closed.signal);
  }

  /** Waits out the last Retry-After. Every call does. */
  async clearance(signal: AbortSignal = this.#closed.signal): Promise<void> {
    while (Date.now() < this.#notBefore && !signal.aborted) await pause(this.#notBefore - Date.now(), signal);
  }

  async json<Answer>(request: ApiRequest): Promise<Answer> {
    const query = { ...request.query, timeout: `${REQUEST_MS_MAX}ms` };
    const body = await this.text({ ...request, query });
    try {
      return JSON.parse(body);
    } catch {
      throw new ApiError("the API server's answer is not JSON", null, true);
    }
  }

  /** Undefined for a 404. */
  find<Answer>(request: ApiRequest): Promise<Answer | undefined> {
    return this.json<Answer>(request).catch((error: unknown) => {
      if (statusOf(error) === 404) return undefined;
      throw error;
    });
  }

  async text(request: ApiRequest, timeoutMs = REQUEST_MS_MAX): Promise<string> {
    return text(await this.open(request, timeoutMs)).catch((error: Error) => {
      throw new ApiError(`the API server's answer broke off: ${error.message}`, null, true);
    });
  }

  /** A successful answer, which is cut off once it has lasted `timeoutMs`. */
  async open(request: ApiRequest, timeoutMs: number): Promise<IncomingMessage> {
    await this.clearance(request.signal);
    const response = await this.#send(request, timeoutMs);
    const status = response.statusCode ?? 0;
    if (status < 300) return response;
    if (status === 429) {
      const delayMs = Number(response.headers["retry-after"]) * 1000 || 1000;
      this.#notBefore = Math.max(this.#notBefore, Date.now() + Math.min(delayMs, RETRY_AFTER_MS_MAX));
    }
    throw new ApiError(
      messageIn(await text(response).catch(() => "")) || `HTTP ${status}`,
      status,
      status >= 500,
    );
  }

  close(): void {
    this.#closed.abort();
    for (const request of this.#requests) request.destroy();
  }

  /** Where a request goes, and how it is let in. */
  async locate({
    resource,
    name,
    query = {},
  }: ApiRequest): Promise<{ url: URL; options: https.RequestOptions }> {
    const path = [
      PATHS[resource],
      "namespaces",
      encodeURIComponent(this.namespace),
      resource,
      name ?? [],
    ].flat();
    const url = new URL(this.credentials.server + path.join("/"));
    for (const [key, value] of Object.entries(query))
      if (value !== undefined) url.searchParams.set(key, String(value));
    const options = await this.credentials.requestOptions().catch((error: Error) => {
      throw new ApiError(`no credentials for the cluster: ${error.message}`, null, false);
    });
    return { url, options };
  }

  async #send(given: ApiRequest, timeoutMs: number): Promise<IncomingMessage> {
    const { method = "GET", body, signal } = given;
    const { url, options } = await this.locate(given);
    if (this.#closed.signal.aborted || signal?.aborted)
      throw new ApiError("the request was given up", null, false);

    const payload = body === undefined ? "" : JSON.stringify(body);
    const headers = {
      ...options.headers,
      "content-type": "application/json",
      "content-length": Buffer.byteLength(payload),
    };
    const request = (url.protocol === "https:" ? https : http).request(url, { ...options, method, headers });
    const timer = setTimeout(
      () => request.destroy(new Error(`no answer within ${timeoutMs / 1000} s`)),
      timeoutMs,
    );
    this.#requests.add(request);
    request
      .on("error", () => {})
      .on("close", () => {
        clearTimeout(timer);
        this.#requests.delete(request);
      });
    try {
      const [response] = await once(request.end(payload), "response");
      return response;
    } catch (error) {
      const { code = "", message } = error as NodeJS.ErrnoException;
      throw new ApiError(
        `cannot reach the API server: ${message || code}`,
        null,
        !UNSENT_CODES.includes(code),
      );
    }
  }
}

function messageIn(body: string): string {
  try {
    return String(JSON.parse(body).message).slice(0, 2000);
  } catch {
    return body.trim().slice(0, 200);
  }
}
