import type { ServerResponse } from "node:http";
import type { RequestPermissionRequest } from "@agentclientprotocol/sdk";
import { disconnection } from "../../http/disconnection.js";
import { newId } from "../../schemas/rollout.js";
import type { TurnLine } from "../../schemas/session.js";
import { messageOf } from "../../scope/message.js";
import { AgentError, type PermissionPolicy, type Session } from "../../sessions/index.js";
import { outcomeToJson } from "../../tree/outcome.js";

const FORGOTTEN =
  "The session had been evicted and its agent could not restore it, so earlier turns are forgotten.";

/** Carries one session's turns over HTTP, and puts its agent's questions to whoever sent the prompt. */
export class Turns {
  readonly #questions = new Map<string, (decision: PermissionPolicy) => void>();
  #listener: ServerResponse | undefined;

  /** Streams the turn as lines of JSON, as fast as they are read. A caller that goes away cancels it. */
  async prompt(session: Session, text: string, outgoing: ServerResponse): Promise<void> {
    const { agentSessionId } = session;
    const turn = session.prompt(text, { signal: disconnection(outgoing.req).signal });
    outgoing.writeHead(200, { "content-type": "application/x-ndjson" }).flushHeaders();
    this.#listener = outgoing;
    const end = (): void => {
      this.#listener = undefined;
    };
    turn.result.then(end, end);
    try {
      for await (const update of turn) await send(outgoing, { update });
      const isForgotten = agentSessionId !== undefined && session.agentSessionId !== agentSessionId;
      if (isForgotten) await send(outgoing, { notice: FORGOTTEN });
      await send(outgoing, { stop_reason: (await turn.result).stopReason });
    } catch (error) {
      const outcome = error instanceof AgentError ? outcomeToJson(error.outcome) : null;
      await send(outgoing, { error: messageOf(error), outcome });
    }
    outgoing.end();
  }

  /** Between turns there is nobody to ask, and the answer is no. */
  async ask(request: RequestPermissionRequest, withdrawn: AbortSignal): Promise<PermissionPolicy> {
    const listener = this.#listener;
    if (!listener) return "deny";
    const question = newId();
    try {
      return await new Promise((resolve) => {
        this.#questions.set(question, resolve);
        withdrawn.addEventListener("abort", () => resolve("deny"));
        listener.write(lineOf({ question, request }));
      });
    } finally {
      this.#questions.delete(question);
    }
  }

  /** False if that question is not open. */
  answer(question: string, decision: PermissionPolicy): boolean {
    const settle = this.#questions.get(question);
    settle?.(decision);
    return settle !== undefined;
  }
}

const lineOf = (line: TurnLine): string => `${JSON.stringify(line)}\n`;

async function send(outgoing: ServerResponse, line: TurnLine): Promise<void> {
  if (outgoing.destroyed || outgoing.write(lineOf(line))) return;
  await new Promise<void>((resolve) => {
    const finish = (): void => {
      outgoing.off("drain", finish).off("close", finish);
      resolve();
    };
    outgoing.on("drain", finish).on("close", finish);
  });
}
