import type { Logger } from "pino";
import { HttpError } from "../../http/errors.js";
import type { NewSession } from "../../schemas/session.js";
import { messageOf } from "../../scope/message.js";
import type { Hold, SessionHost, SessionOptions } from "../../sessions/index.js";
import { SpawnError } from "../../tree/errors.js";
import { Turns } from "./turns.js";
import type { Listing } from "./views.js";

const SESSIONS_MAX = 1000;
/** So that someone can still look up why a session ended. */
const CLOSED_KEPT = 100;

export interface ServedSession extends Listing {
  turns: Turns;
  holds: Map<string, Hold>;
}

/** The sessions of `reins serve`. Only the operator names the commands that they run. */
export class SessionRegistry {
  readonly #sessions = new Map<string, ServedSession>();
  readonly #closedIds: string[] = [];

  constructor(
    private readonly host: SessionHost,
    private readonly agents: ReadonlyMap<string, SessionOptions>,
    private readonly log: Logger,
  ) {}

  all(): ServedSession[] {
    return [...this.#sessions.values()];
  }

  /** By its id, or the start of it. */
  find(prefix: string): ServedSession {
    const [found, another] = this.all().filter(({ session }) => session.id.startsWith(prefix));
    if (!found) throw new HttpError(404, `Session not found: ${prefix}`);
    if (another) throw new HttpError(409, `More than one session's id starts with ${prefix}`);
    return found;
  }

  async open({ agent, cwd, permissions }: NewSession): Promise<ServedSession> {
    const options = this.agents.get(agent);
    if (!options) {
      const known = [...this.agents.keys()].join(", ") || "none; start it with --acp-agent NAME=COMMAND";
      throw new HttpError(404, `There is no agent "${agent}". The gateway has: ${known}`);
    }
    if (this.#sessions.size - this.#closedIds.length >= SESSIONS_MAX) {
      throw new HttpError(429, `${SESSIONS_MAX} sessions are open. Close some.`);
    }
    const turns = new Turns();
    const { session, ready } = this.host.begin({
      ...options,
      cwd,
      onPermission: permissions === "ask" ? (request, signal) => turns.ask(request, signal) : permissions,
    });
    const served = { session, agent, createdAt: Date.now(), turns, holds: new Map() };
    this.#sessions.set(session.id, served);
    void session.closed.then(() => this.#noteClosed(served));
    await ready.catch((error: unknown) => {
      throw new HttpError(error instanceof SpawnError && error.step === "cwd" ? 400 : 502, messageOf(error));
    });
    this.log.info({ session_id: session.id, agent, cwd: session.cwd }, "Session opened");
    return served;
  }

  #noteClosed({ session }: ServedSession): void {
    const { cause, leftovers } = session.outcome ?? {};
    this.log.info({ session_id: session.id, cause, leftovers }, "Session closed");
    this.#closedIds.push(session.id);
    for (const id of this.#closedIds.splice(0, this.#closedIds.length - CLOSED_KEPT))
      this.#sessions.delete(id);
  }
}
