// A server gets its key in one header, since Bedrock refuses two. Which one it reads is found by trying.
import type { IncomingHttpHeaders } from "node:http";
import type { Vendor } from "./dialects/dialect.js";
import type { UpstreamResponse } from "./upstream.js";

type KeyHeader = "authorization" | "api-key" | "x-api-key" | "x-goog-api-key";

export interface KeyedRequest {
  vendor: Vendor;
  key: string | undefined;
  origin: string;
  agentsHeaders: IncomingHttpHeaders;
}

/** The likelier first. vLLM reads only a bearer, whatever the API, and Google takes one for an OAuth token. */
function candidatesFor({ vendor, origin, agentsHeaders }: KeyedRequest): [KeyHeader, KeyHeader?] {
  if (vendor === "gemini") return ["x-goog-api-key"];
  if (vendor === "anthropic") return ["x-api-key", "authorization"];
  const isAzure = /\.azure(-api)?\.(com|net|us|cn)$/.test(origin) || "api-key" in agentsHeaders;
  return isAzure ? ["api-key", "authorization"] : ["authorization", "api-key"];
}

export class KeyHeaders {
  /** By API and server. */
  readonly #accepted = new Map<string, KeyHeader>();

  /** Until a server has accepted one header, a 401 is followed by one more request with the other. */
  async send(
    request: KeyedRequest,
    sendWith: (headers: Record<string, string>) => Promise<UpstreamResponse>,
  ): Promise<UpstreamResponse> {
    const { vendor, key, origin } = request;
    if (!key) return sendWith({});
    const server = `${vendor} ${origin}`;
    const attempt = async (name: KeyHeader): Promise<UpstreamResponse> => {
      const response = await sendWith({ [name]: name === "authorization" ? `Bearer ${key}` : key });
      if (response.statusCode < 300) this.#accepted.set(server, name);
      return response;
    };
    const known = this.#accepted.get(server);
    const [first, second] = known ? [known] : candidatesFor(request);
    const response = await attempt(first);
    if (response.statusCode !== 401 || !second) return response;
    // undici reports the cut as an error.
    response.body.on("error", () => {}).destroy();
    return attempt(second);
  }
}
