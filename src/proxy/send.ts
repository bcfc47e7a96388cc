import type { Dialect } from "./dialects/dialect.js";
import type { Order } from "./order.js";
import type { Outbound } from "./outbound.js";
import { pickHeaders, type UpstreamResponse, upstreamTarget } from "./upstream.js";

const REQUEST_HEADERS = [
  "anthropic-version",
  "anthropic-beta",
  "anthropic-workspace-id",
  "openai-beta",
  "openai-organization",
  "openai-project",
];

export interface UpstreamRequest extends Pick<Order, "model" | "path" | "passedOn"> {
  endpoint: string;
  dialect: Dialect;
  body: Buffer;
  signal: AbortSignal;
}

export function send(outbound: Outbound, request: UpstreamRequest): Promise<UpstreamResponse> {
  const { endpoint, dialect, passedOn, model, body, signal } = request;
  const { origin, path } = upstreamTarget(endpoint, request.path, passedOn.url);
  const keyed = { vendor: dialect.vendor, key: model.key, origin, agentsHeaders: passedOn.headers };
  return outbound.keyHeaders.send(keyed, (keyHeader) =>
    outbound.to(origin).request({
      origin,
      path,
      method: dialect.method ?? "POST",
      headers: {
        "content-type": "application/json",
        ...pickHeaders(passedOn.headers, REQUEST_HEADERS),
        ...keyHeader,
      },
      body: dialect.path.includes(":name") ? undefined : body,
      signal,
    }),
  );
}
