import { type ClientApp, type ClientCapabilities, client, RequestError } from "@agentclientprotocol/sdk";
import type { Files } from "./files.js";
import type { Permissions } from "./permissions.js";
import type { Terminals } from "./terminals.js";

export const CLIENT_CAPABILITIES: ClientCapabilities = {
  fs: { readTextFile: true, writeTextFile: true },
  terminal: true,
};

export interface Services {
  files: Files;
  terminals: Terminals;
  permissions: Permissions;
  /** Notes that the agent is active. False if the request names a session that is not this one. */
  admit(sessionId: string): boolean;
  /** Aborts when the turn is cancelled or the session ends. */
  cancellation(): AbortSignal;
}

/** Routes what an agent may ask of its host. */
export function servicesApp({ files, terminals, permissions, admit, cancellation }: Services): ClientApp {
  const own = <Params extends { sessionId: string }>({ params }: { params: Params }): Params => {
    if (!admit(params.sessionId)) throw RequestError.sessionNotFound(params.sessionId);
    return params;
  };
  return client({ name: "reins" })
    .onRequest("session/request_permission", (call) =>
      permissions.answer(own(call), call.signal, cancellation()),
    )
    .onRequest("fs/read_text_file", (call) => files.read(own(call)))
    .onRequest("fs/write_text_file", (call) => files.write(own(call)))
    .onRequest("terminal/create", async (call) => ({ terminalId: await terminals.create(own(call)) }))
    .onRequest("terminal/output", (call) => terminals.get(own(call).terminalId).output())
    .onRequest("terminal/wait_for_exit", (call) => terminals.get(own(call).terminalId).exited)
    .onRequest("terminal/kill", (call) => terminals.kill(own(call).terminalId))
    .onRequest("terminal/release", (call) => terminals.release(own(call).terminalId));
}
