import type { Api, Operation } from "../apis/api.js";
import { APIS } from "../apis/index.js";
import { byteLengthOf, type Rope } from "../json/utf8.js";
import type { Outbound } from "./outbound.js";
import { pickHeaders, upstreamTarget } from "./upstream.js";
import type { UpstreamRequest } from "./upstream-request.js";
import { ask, type UpstreamResponse } from "./upstream-response.js";

/** Whatever the API, since a vendor may serve another's too. */
const PASSED_HEADERS = [...new Set(APIS.flatMap((api) => api.passedHeaders))];
const JSON_TYPE = { "content-type": "application/json" };

export interface Outgoing extends Pick<UpstreamRequest, "model" | "path" | "passedOn"> {
  endpoint: string;
  api: Api;
  operation: Operation;
  body: Rope;
  signal: AbortSignal;
}

export function send(outbound: Outbound, request: Outgoing): Promise<UpstreamResponse> {
  const { endpoint, api, operation, passedOn, model, body, signal } = request;
  const { origin, path } = upstreamTarget(endpoint, request.path, passedOn.url);
  const keyed = { api, key: model.key, origin, agentsHeaders: passedOn.headers };
  const { method = "POST" } = operation;
  return outbound.keyHeaders.send(keyed, (keyHeader) => {
    const headers = Object.assign(pickHeaders(passedOn.headers, PASSED_HEADERS), JSON_TYPE, keyHeader);
    const sent = operation.path.includes(":name") ? undefined : body.length > 1 ? inOneWrite(body) : body[0];
    if (sent && body.length > 1) headers["content-length"] = String(byteLengthOf(body));
    // undici takes any iterable as a body, though its types do not say so.
    return ask(outbound.to(origin), { origin, path, method, headers, body: sent as Buffer }, signal);
  });
}

/**
 * A second write fails if the server has refused the request and hung up, and its answer is then lost. The copy
 * is yielded because undici would keep a plain buffer for as long as the model thinks.
 */
function* inOneWrite(body: Rope): Generator<Buffer> {
  yield Buffer.concat(body);
}
