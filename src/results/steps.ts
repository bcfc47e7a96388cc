import { readFileSync } from "node:fs";
import type { StoredEvent } from "../schemas/event.js";
import { isTerminal } from "../schemas/states.js";
import type { CallStep, Message, Step, StepPage } from "../schemas/steps.js";
import { inTurn } from "../scope/in-turn.js";
import { logPath, logSize } from "../store/logs.js";
import { RecentValues } from "../store/recent-values.js";
import type { Store } from "../store/store.js";
import { Conversation } from "../trajectory/conversation.js";
import { stepsOfTranscript } from "../trajectory/transcript.js";

const STEPS_AT_ONCE = 20;
const READERS_MAX = 4;

/** What an ACP agent's transcript tells, once it has ended. */
export function transcriptSteps(store: Store, id: string): CallStep[] {
  const hasEnded = isTerminal(store.rollouts.head(id)?.state ?? "running");
  if (!hasEnded || !logSize(store.folder, id, "transcript")) return [];
  return stepsOfTranscript(readFileSync(logPath(store.folder, id, "transcript"), "utf8").split("\n"));
}

/** Gives rollouts' conversations a page at a time. A step depends on all before it, so it remembers where readers stopped. */
export class StepPages {
  readonly #readers = new RecentValues<
    string,
    { conversation: Conversation; events?: Iterator<StoredEvent> }
  >(READERS_MAX);

  constructor(private readonly store: Store) {}

  /** A regrade's begins with that of the agent whose outputs it scores. */
  async page(id: string, offset: number): Promise<StepPage> {
    const source = this.store.endings.reportOf(id)?.details.regraded_from;
    const earlier = source === undefined || source === id ? 0 : await this.#count(source);
    const page =
      source !== undefined && offset < earlier
        ? await this.page(source, offset)
        : await this.#own(id, offset - earlier);
    return { steps: page.steps, next_offset: offset + page.steps.length };
  }

  async #count(id: string): Promise<number> {
    const source = this.store.endings.reportOf(id)?.details.regraded_from;
    const own = await this.#own(id, this.store.events.count(id));
    return own.next_offset + (source === undefined || source === id ? 0 : await this.#count(source));
  }

  async #own(id: string, offset: number): Promise<StepPage> {
    const events = this.store.events.count(id);
    const steps: Step[] = [];
    if (offset < events) await this.#read(id, offset, steps);
    const turn = offset === events ? transcriptSteps(this.store, id) : [];
    if (turn.length > 0 && !(await this.#read(id, offset, [])).accountsFor(turn)) steps.push(...turn);
    return { steps: steps.map(withoutImages), next_offset: offset + steps.length };
  }

  async #read(id: string, offset: number, steps: Step[]): Promise<Conversation> {
    const head = this.store.rollouts.head(id);
    const keyOf = (at: number): string => `${head?.seq} ${head?.last_attempt_id} ${at}`;
    const known = this.#readers.take(keyOf(offset));
    const conversation = known?.conversation ?? new Conversation();
    let at = known ? offset : 0;
    const events = known?.events ?? this.store.events.of(id, undefined, at);
    // With no `return`, so that leaving the loop does not end the events.
    for await (const event of inTurn({ [Symbol.iterator]: () => ({ next: () => events.next() }) })) {
      const step = conversation.add(event);
      if (at++ >= offset && steps.push(step) === STEPS_AT_ONCE) break;
    }
    this.#readers.set(keyOf(at), {
      conversation,
      events: steps.length === STEPS_AT_ONCE ? events : undefined,
    });
    return conversation;
  }
}

/** A page names an image, and never loads one. */
function withoutImages(step: Step): Step {
  if (step.type !== "call") return step;
  return { ...step, messages: step.messages.map(({ images: _, ...message }): Message => message) };
}
