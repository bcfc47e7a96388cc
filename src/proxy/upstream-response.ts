// Asks a model server. undici's own `request` makes a stream of every answer, which is slow for a short one.
import type { IncomingHttpHeaders } from "node:http";
import { Readable } from "node:stream";
import type { Dispatcher } from "undici";
import { BODY_BYTES_MAX, tooLarge } from "../http/body.js";
import { joined } from "../json/utf8.js";
import { deferred } from "../scope/deferred.js";
import { isEventStream } from "./upstream.js";

export interface UpstreamResponse {
  statusCode: number;
  headers: IncomingHttpHeaders;
  /** A stream for a successful answer of events, and otherwise all its bytes. */
  body: Readable | Promise<Buffer>;
}

interface Receiver {
  body: UpstreamResponse["body"];
  add(chunk: Buffer): void;
  end(): void;
  fail(error: Error): void;
}

const ignore = (): void => {};

/** Resolves once the headers have come. `signal` ends the request at any time. */
export function ask(
  dispatcher: Dispatcher,
  request: Dispatcher.DispatchOptions,
  signal: AbortSignal,
): Promise<UpstreamResponse> {
  return new Promise((resolve, reject) => {
    let [controller, receiver]: [Dispatcher.DispatchController?, Receiver?] = [];
    const abort = (): void => controller?.abort(signal.reason);
    signal.addEventListener("abort", abort);
    dispatcher.dispatch(request, {
      onRequestStart(started) {
        controller = started;
        if (signal.aborted) abort();
      },
      onResponseStart(started, statusCode, headers) {
        if (statusCode < 200) return;
        receiver = statusCode < 300 && isEventStream(headers) ? streaming(started) : gathering(started);
        resolve({ statusCode, headers, body: receiver.body });
      },
      onResponseData: (_, chunk) => receiver?.add(chunk),
      onResponseEnd() {
        signal.removeEventListener("abort", abort);
        receiver?.end();
      },
      onResponseError(_, error) {
        signal.removeEventListener("abort", abort);
        (receiver?.fail ?? reject)(error);
      },
    });
  });
}

function gathering(controller: Dispatcher.DispatchController): Receiver {
  const [chunks, { promise, resolve, reject }] = [[] as Buffer[], deferred<Buffer>()];
  let bytes = 0;
  // A refused key's answer is never read.
  promise.catch(ignore);
  return {
    body: promise,
    add(chunk) {
      bytes += chunk.length;
      if (bytes > BODY_BYTES_MAX) controller.abort(tooLarge());
      else chunks.push(chunk);
    },
    end: () => resolve(joined(chunks.splice(0))),
    fail: reject,
  };
}

function streaming(controller: Dispatcher.DispatchController): Receiver {
  let hasEnded = false;
  const body = new Readable({
    read: () => controller.resume(),
    destroy(error, done) {
      if (!hasEnded) controller.abort(error ?? new Error("Nobody reads the answer"));
      done(error);
    },
  }).on("error", ignore);
  return {
    body,
    add: (chunk) => body.push(chunk) || controller.pause(),
    end() {
      hasEnded = true;
      body.push(null);
    },
    fail: (error) => body.destroy(error),
  };
}
