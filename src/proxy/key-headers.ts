// A server gets its key in one header, since Bedrock refuses two. Which one it reads is found by trying.
import type { IncomingHttpHeaders } from "node:http";
import type { Api } from "../apis/api.js";
import type { UpstreamResponse } from "./upstream-response.js";

export interface KeyedRequest {
  api: Api;
  key: string | undefined;
  origin: string;
  agentsHeaders: IncomingHttpHeaders;
}

export class KeyHeaders {
  /** By API and server. */
  readonly #accepted = new Map<string, string>();

  /** Until a server has accepted one header, a 401 is followed by one more request with the other. */
  async send(
    request: KeyedRequest,
    sendWith: (headers: Record<string, string>) => Promise<UpstreamResponse>,
  ): Promise<UpstreamResponse> {
    const { api, key, origin, agentsHeaders } = request;
    if (!key) return sendWith({});
    const server = `${api.base} ${origin}`;
    const attempt = async (name: string): Promise<UpstreamResponse> => {
      const response = await sendWith({ [name]: name === "authorization" ? `Bearer ${key}` : key });
      if (response.statusCode < 300) this.#accepted.set(server, name);
      return response;
    };
    const known = this.#accepted.get(server);
    const [first, second] = known ? [known] : api.keyHeaders(origin, agentsHeaders);
    const response = await attempt(first);
    return response.statusCode === 401 && second ? attempt(second) : response;
  }
}
