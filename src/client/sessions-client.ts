import { linesOf } from "../json/lines.js";
import type { NewSession, SessionDetail, SessionSummary, TurnLine } from "../schemas/session.js";
import { type Connection, GatewayError } from "./connection.js";
import { path } from "./urls.js";

/** The gateway bounds an agent's start and its close. This only outlasts those bounds. */
const AGENT_WAIT_MS = 300_000;

/** The sessions of `reins serve`. An id may be cut short while it is unique. */
export class SessionsClient {
  constructor(private readonly connection: Connection) {}

  open(body: NewSession): Promise<SessionSummary> {
    return this.connection.json("POST", "/api/reins/sessions", { body, waitMs: AGENT_WAIT_MS });
  }

  list(): Promise<SessionSummary[]> {
    return this.connection.json("GET", "/api/reins/sessions");
  }

  get(id: string): Promise<SessionDetail> {
    return this.connection.json("GET", path`/api/reins/sessions/${id}`);
  }

  async *prompt(id: string, text: string, signal?: AbortSignal): AsyncGenerator<TurnLine> {
    const options = { body: { text }, signal, waitMs: Number.POSITIVE_INFINITY };
    const input = await this.connection.stream("POST", path`/api/reins/sessions/${id}/prompt`, options);
    try {
      for await (const lines of linesOf(input)) for (const line of lines) yield JSON.parse(line);
    } catch (error) {
      signal?.throwIfAborted();
      throw new GatewayError(`${this.connection.url} went away in the middle of the turn`, null, {
        cause: error,
      });
    }
  }

  async answer(id: string, question: string, decision: "allow" | "deny"): Promise<void> {
    await this.connection.raw("POST", path`/api/reins/sessions/${id}/questions/${question}`, {
      body: { decision },
    });
  }

  async cancel(id: string): Promise<void> {
    await this.connection.raw("POST", path`/api/reins/sessions/${id}/cancel`);
  }

  close(id: string, force: boolean): Promise<SessionSummary> {
    return this.connection.json("POST", path`/api/reins/sessions/${id}/close`, {
      body: { force },
      waitMs: AGENT_WAIT_MS,
    });
  }
}
