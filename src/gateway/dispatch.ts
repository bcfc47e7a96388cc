import { canServe, giveToWaitingRuns, isWaitingFor, launchable } from "../runs/offers.js";
import { howItDiffers } from "../runs/recipes.js";
import type { Ahead, SyncAnswer, SyncRequest } from "../schemas/claim.js";
import { pause } from "../scope/deadline.js";
import { GATEWAY_RUN } from "../store/rows.js";
import type { Run } from "../store/runs.js";
import type { Store } from "../store/store.js";

/** How long an offer is kept from other controllers, which would only lose the race to claim it. */
const OFFER_MS = 1000;
/** The same for a rollout whose images a controller is fetching, which says so every second. */
const KEPT_MS = 5000;
/** The store may commit thousands of times a second. A waiting controller looks no more often than this. */
const LOOK_GAP_MS = 4;
/** A look costs a read for each rollout that the controller holds, so one that holds many looks less often. */
const LOOK_GAP_MS_EACH = 0.2;

/** Pushes work and revocations to controllers, as the answer to a request that each keeps waiting. */
export class Dispatch {
  readonly #offers = new Map<string, { controller: string; until: number; isKept?: true }>();
  /** Each run that a controller has been told it cannot serve. */
  readonly #told = new Set<string>();
  #turn = 0;

  constructor(private readonly store: Store) {}

  async sync(request: SyncRequest, signal: AbortSignal): Promise<SyncAnswer> {
    const { store } = this;
    const deadline = performance.now() + request.wait_ms;
    await store.write(() => {
      store.claims.renew(request.held);
      store.controllers.heardFrom({ running: request.held.length, ...request.controller });
      if (request.ahead) this.#keep(request.controller.id, request.ahead);
    });
    const watched = request.held.filter(({ is_stopping }) => !is_stopping);
    if (
      request.wanted > 0 &&
      !request.controller.recipes.every((recipe) => store.controllers.hasRecipe(recipe))
    )
      return { offers: [], revoked: [], wants_recipes: true };
    while (!signal.aborted) {
      const runs =
        request.wanted > 0
          ? store.runs.waiting().filter(({ id }) => id !== GATEWAY_RUN || !request.runs_only)
          : [];
      if (await this.#describeRuns(request, runs)) continue;
      const notices = this.#noticesFor(request, runs);
      const answer = { offers: this.#offer(request, runs), revoked: store.claims.revoked(watched) };
      if (notices.length > 0) return { ...answer, notices };
      const leftMs = deadline - performance.now();
      if (answer.offers.length > 0 || answer.revoked.length > 0 || leftMs <= 0) return answer;
      const gapMs = Math.min(leftMs, LOOK_GAP_MS + LOOK_GAP_MS_EACH * watched.length);
      await Promise.all([store.nextChange(Math.min(leftMs, OFFER_MS), signal), pause(gapMs, signal)]);
    }
    return { offers: [], revoked: [] };
  }

  /** A run that was submitted while this controller was silent has no recipe yet. False if there is none such. */
  async #describeRuns({ controller }: SyncRequest, runs: readonly Run[]): Promise<boolean> {
    const { store } = this;
    const wanted = controller.recipes
      .filter((recipe) => runs.some((run) => isWaitingFor(recipe, run)))
      .flatMap((recipe) => store.controllers.recipe(recipe) ?? [])
      .filter(({ description }) => Object.keys(description.settings).length > 0);
    for (const recipe of wanted) await store.write(() => giveToWaitingRuns(store, recipe));
    return wanted.length > 0;
  }

  /** The first controller to keep a rollout has it. Another fetches the same images only if it has nothing else to do. */
  #keep(controller: string, { kept, note }: Ahead): void {
    const { store } = this;
    const now = performance.now();
    const runs = new Set<number | undefined>();
    for (const id of kept) {
      const offer = this.#offers.get(id);
      if (offer?.isKept && offer.controller !== controller && offer.until > now) continue;
      this.#offers.set(id, { controller, until: now + KEPT_MS, isKept: true });
      runs.add(store.rollouts.head(id)?.run);
    }
    for (const run of runs) if (run !== undefined) store.runs.setFetching(run, note);
  }

  #offer(
    { controller: { id: controller, recipes }, wanted, adopts, held, ahead }: SyncRequest,
    runs: readonly Run[],
  ): string[] {
    if (wanted === 0) return [];
    const now = performance.now();
    const passedOver = new Set(held.map(({ rollout_id }) => rollout_id));
    for (const [id, offer] of this.#offers) {
      if (offer.until <= now) this.#offers.delete(id);
      else if (offer.controller !== controller) passedOver.add(id);
    }
    const limit = Math.min(wanted + passedOver.size, Number.MAX_SAFE_INTEGER);
    const { store } = this;
    const isFree = (id: string): boolean => !passedOver.has(id);
    const orphans = adopts
      ? store.claims.orphans(limit).filter(({ run }) => canServe(recipes, store.runs.get(run)))
      : [];
    const queued = runs.filter((run) => canServe(recipes, run)).map((run) => launchable(store, run, limit));
    const among = (isOffered: (id: string) => unknown): string[] =>
      interleaved(
        queued.map((ids) => ids.filter(isOffered)),
        this.#turn,
      );
    const free = [...orphans.map(({ id }) => id).filter(isFree), ...among(isFree)];
    const offers = (free.length > 0 ? free : among((id) => this.#offers.get(id)?.isKept)).slice(0, wanted);
    this.#turn += offers.length;
    // One that looks ahead is shown far more than it will take.
    if (ahead) return offers;
    // An offer is not extended by being repeated, so one that is never taken up goes to another.
    for (const id of offers)
      if (!this.#offers.has(id)) this.#offers.set(id, { controller, until: now + OFFER_MS });
    return offers;
  }

  #noticesFor({ controller: { id, recipes } }: SyncRequest, runs: readonly Run[]): string[] {
    return runs.flatMap((run) => {
      const namesake = recipes.find(({ name }) => name === run.recipe.name);
      const key = `${run.id} ${id}`;
      if (!namesake || canServe(recipes, run) || this.#told.has(key)) return [];
      this.#told.add(key);
      const own = this.store.controllers.recipe(namesake);
      const how = own ? howItDiffers(run, own) : "its digest is another";
      return `Taking none of the run "${run.name}": this controller's recipe "${namesake.name}" differs from the run's: ${how}`;
    });
  }
}

/** One from each list in turn, so that a large run does not keep a small one waiting. */
function interleaved(lists: readonly string[][], turn: number): string[] {
  const first = turn % Math.max(lists.length, 1);
  const rotated = [...lists.slice(first), ...lists.slice(0, first)];
  const longest = Math.max(0, ...lists.map(({ length }) => length));
  return Array.from({ length: longest }, (_, at) => rotated.flatMap((list) => list[at] ?? [])).flat();
}
