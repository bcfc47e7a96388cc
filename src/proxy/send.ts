import type { Api, Operation } from "../apis/api.js";
import { APIS } from "../apis/index.js";
import type { Outbound } from "./outbound.js";
import { pickHeaders, type UpstreamResponse, upstreamTarget } from "./upstream.js";
import type { UpstreamRequest } from "./upstream-request.js";

/** Whatever the API, since a vendor may serve another's too. */
const PASSED_HEADERS = [...new Set(APIS.flatMap((api) => api.passedHeaders))];

export interface Outgoing extends Pick<UpstreamRequest, "model" | "path" | "passedOn"> {
  endpoint: string;
  api: Api;
  operation: Operation;
  body: Buffer;
  signal: AbortSignal;
}

export function send(outbound: Outbound, request: Outgoing): Promise<UpstreamResponse> {
  const { endpoint, api, operation, passedOn, model, body, signal } = request;
  const { origin, path } = upstreamTarget(endpoint, request.path, passedOn.url);
  const keyed = { api, key: model.key, origin, agentsHeaders: passedOn.headers };
  return outbound.keyHeaders.send(keyed, (keyHeader) =>
    outbound.to(origin).request({
      origin,
      path,
      method: operation.method ?? "POST",
      headers: {
        "content-type": "application/json",
        ...pickHeaders(passedOn.headers, PASSED_HEADERS),
        ...keyHeader,
      },
      body: operation.path.includes(":name") ? undefined : body,
      signal,
    }),
  );
}
