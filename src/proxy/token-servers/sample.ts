// `--model-server`: a prompt is built from the ids that were really sampled, so that a conversation stays one sequence.
import { Readable } from "node:stream";
import { errorText } from "../../apis/errors.js";
import { parseOrUndefined, type RawJson } from "../../json/raw-json.js";
import type { TokenServerName } from "../../recipe/rules.js";
import { requestIn } from "../call-failures.js";
import type { Outbound } from "../outbound.js";
import { type Outgoing, send } from "../send.js";
import { withoutKey } from "../upstream.js";
import type { UpstreamResponse } from "../upstream-response.js";
import { earlierAnswerIn } from "./earlier-answer.js";
import { llamaCpp } from "./llama-cpp.js";
import { idsAfterSeam } from "./seam.js";
import { IdsRefusedError, type Post, type TokenServer } from "./token-server.js";
import { vllm } from "./vllm.js";

const TOKEN_SERVERS: Record<TokenServerName, TokenServer> = { vllm, "llama.cpp": llamaCpp };
/** These are about the server's moment and not about the request, so the call is tried again as any other is. */
const BUSY = [408, 429, 502, 503, 504];
const MESSAGE_LENGTH_MAX = 200;

class BusyError extends Error {
  constructor(readonly response: UpstreamResponse) {
    super("The model server is busy");
  }
}

export interface IdsOptions {
  server: TokenServerName;
  /** The rollout's earlier calls, the likeliest first. */
  records: Iterable<RawJson>;
  /** Hears why the call is sent as text after all. */
  onFallback(reason: string): void;
}

/** As `send`, for a chat completion. */
export async function sendWithIds(
  outbound: Outbound,
  outgoing: Outgoing,
  { server, records, onFallback }: IdsOptions,
): Promise<UpstreamResponse> {
  try {
    const request = requestIn(outgoing);
    const answer = await sample(
      TOKEN_SERVERS[server],
      posterFor(outbound, outgoing),
      request,
      records,
      onFallback,
    );
    const headers = { "content-type": "application/json" };
    if (answer) return { statusCode: 200, headers, body: Promise.resolve(answer.bytes()) };
  } catch (error) {
    if (error instanceof BusyError) return error.response;
    if (!(error instanceof IdsRefusedError)) throw error;
    onFallback(error.message);
  }
  return send(outbound, outgoing);
}

/** Undefined if the server's chat completions do as well. */
async function sample(
  server: TokenServer,
  post: Post,
  request: RawJson,
  records: Iterable<RawJson>,
  onFallback: IdsOptions["onFallback"],
): Promise<RawJson | undefined> {
  const obstacle = server.obstacleIn(request);
  if (obstacle) throw new IdsRefusedError(`the request has ${obstacle}`);
  const earlier = earlierAnswerIn(request, records);
  if (!earlier && server.chatGivesIds) return undefined;
  const rendered = await server.render(post, request);
  const sampled = earlier?.prompt.followedBy(earlier.answer);
  if (earlier && sampled && !rendered.ids.startsWith(sampled)) {
    try {
      const rest = await idsAfterSeam(
        request,
        rendered.ids,
        earlier,
        async (other) => (await server.render(post, other)).ids,
      );
      return await rendered.sample(sampled.followedBy(rest));
    } catch (error) {
      if (!(error instanceof IdsRefusedError)) throw error;
      onFallback(error.message);
    }
  }
  return server.chatGivesIds ? undefined : rendered.sample(rendered.ids);
}

function posterFor(outbound: Outbound, outgoing: Outgoing): Post {
  const root = new URL(outgoing.endpoint);
  root.pathname = root.pathname.replace(/\/v1\/?$/, "");
  return async (path, json) => {
    const body = [json.bytes()];
    const response = await send(outbound, { ...outgoing, endpoint: root.href, path, body });
    if (BUSY.includes(response.statusCode)) throw new BusyError(response);
    if (response.body instanceof Readable) {
      response.body.destroy();
      throw new IdsRefusedError(`/${path} answered with a stream`);
    }
    const bytes = await response.body;
    const answer = parseOrUndefined(bytes);
    if (answer && response.statusCode < 300) return answer;
    const words = withoutKey(answer ? errorText(answer) : String(bytes), outgoing.model.key).slice(
      0,
      MESSAGE_LENGTH_MAX,
    );
    throw new IdsRefusedError(`/${path} answered ${response.statusCode}: ${words}`);
  };
}
