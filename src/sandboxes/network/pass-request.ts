import type { ClientRequest, IncomingHttpHeaders, IncomingMessage, ServerResponse } from "node:http";
import http from "node:http";
import { pipeline } from "node:stream";
import { messageOf } from "../../scope/message.js";

const HOP_HEADERS = ["connection", "keep-alive", "proxy-connection", "proxy-authorization", "expect"];

export const withoutHopHeaders = (headers: IncomingHttpHeaders): IncomingHttpHeaders =>
  Object.fromEntries(Object.entries(headers).filter(([name]) => !HOP_HEADERS.includes(name)));

/**
 * A server with no port, which sends each request on as `open` says. That may also answer it, and return nothing.
 * It is for `open` to hang up if the client does.
 */
export function passingServer(
  open: (request: IncomingMessage, response: ServerResponse) => ClientRequest | undefined,
): http.Server {
  return http.createServer({ requestTimeout: 0, keepAliveTimeout: 0 }, async (request, response) => {
    try {
      const outgoing = open(request, response);
      if (outgoing) await pass(request, outgoing, response);
    } catch (error) {
      response
        .writeHead(502, { "content-type": "text/plain" })
        .end(`Reins could not connect: ${messageOf(error)}\n`);
    }
  });
}

/** Rejects only before the answer has begun. */
function pass(request: IncomingMessage, outgoing: ClientRequest, response: ServerResponse): Promise<void> {
  return new Promise((resolve, reject) => {
    outgoing.on("error", reject).on("response", (answer) => {
      try {
        response.writeHead(answer.statusCode ?? 0, withoutHopHeaders(answer.headers)).flushHeaders();
        pipeline(answer, response, () => {});
      } catch {
        // Node reads some answers that it will not write.
        response.destroy();
      }
      resolve();
    });
    if (request.socket.destroyed) outgoing.destroy();
    request.pipe(outgoing);
  });
}
