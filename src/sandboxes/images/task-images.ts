import { availableParallelism } from "node:os";
import { dirname, relative } from "node:path";
import { type Deferred, deferred } from "../../scope/deferred.js";
import { messageOf } from "../../scope/message.js";
import { InfrastructureError } from "../../scoring/infrastructure-error.js";
import { counted } from "../../wording/figures.js";
import type { Image, Target } from "../engine.js";
import { defaultCap, hasRoomFor } from "./eviction.js";
import type { ImageOrigin, Tally, Watcher } from "./job.js";
import { downloadInWords } from "./progress.js";
import { provideImage } from "./provide.js";

export type TaskImage = ImageOrigin & { name?: string };

/** The samples of one task share a failure, and a later try gets a fresh one. */
const FAILURE_KEPT_MS = 60_000;
const FETCHES_MAX = Math.max(4, availableParallelism());
/** Of a layer as it is unpacked, until one has been seen. */
const GROWTH_GUESS = 3;

type Phase =
  | { is: "looked up" }
  | { is: "queued" | "fetching"; tally: Readonly<Tally>; missingBytes(): number; turn: Deferred<void> }
  | { is: "ready" }
  | { is: "failed"; atMs: number };

interface Wanted {
  image: Promise<Image>;
  phase: Phase;
  holders: Set<AbortSignal>;
  unwanted: AbortController;
}

/** The tasks' images. A few are fetched at a time, and each stays in use for as long as a rollout holds it. */
export class TaskImages {
  readonly #wanted = new Map<string, Wanted>();
  readonly #ahead = new WeakSet<AbortSignal>();
  #growth = GROWTH_GUESS;
  #lastAddedBytes = 0;

  constructor(
    private readonly target: Target,
    private readonly settings: Pick<Watcher, "bytesMax" | "onProgress">,
  ) {}

  /** Null unless some are being fetched. */
  get progress(): string | null {
    const phases = Array.from(this.#wanted.values(), ({ phase }) => phase);
    const count = phases.filter(({ is }) => is === "looked up" || is === "fetching").length;
    const sum = (name: keyof Tally): number =>
      phases.reduce((bytes, phase) => bytes + ("tally" in phase ? phase.tally[name] : 0), 0);
    const download = downloadInWords({
      downloadedBytes: sum("downloadedBytes"),
      wantedBytes: sum("wantedBytes"),
    });
    return count > 0 ? `fetching ${counted(count, "image")}${download}` : null;
  }

  /** This holder's rollout has no slot yet, so its images can wait for room in the cache. */
  markAhead(holder: AbortSignal): void {
    this.#ahead.add(holder);
  }

  /** The image is held until the signal aborts. Its fetching stops once nobody holds it. */
  async get(image: TaskImage, holder: AbortSignal = new AbortController().signal): Promise<Image> {
    holder.throwIfAborted();
    const key = "reference" in image ? image.reference : "path" in image ? image.path : image.digest;
    const known = this.#wanted.get(key);
    const isStale = known?.phase.is === "failed" && Date.now() - known.phase.atMs > FAILURE_KEPT_MS;
    const wanted = known && !isStale ? known : this.#begin(key, image);
    const left = deferred<unknown>();
    wanted.holders.add(holder);
    holder.addEventListener("abort", () => left.resolve(this.#leave(key, wanted, holder)), { once: true });
    if (wanted.phase.is !== "ready") this.#admitNext();
    await Promise.race([wanted.image.catch(() => {}), left.promise]);
    holder.throwIfAborted();
    return wanted.image;
  }

  /** A build that is under way has ended before its last holder goes on. */
  async #leave(key: string, wanted: Wanted, holder: AbortSignal): Promise<void> {
    wanted.holders.delete(holder);
    if (wanted.holders.size > 0) return;
    if (this.#wanted.get(key) === wanted) this.#wanted.delete(key);
    wanted.unwanted.abort();
    if (wanted.phase.is === "queued") wanted.phase.turn.resolve();
    this.#admitNext();
    await wanted.image.catch(() => {});
  }

  #begin(key: string, image: TaskImage): Wanted {
    const unwanted = new AbortController();
    const admit: Watcher["admit"] = async (tally, missingBytes) => {
      const turn = deferred<void>();
      unwanted.signal.throwIfAborted();
      wanted.phase = { is: "queued", tally, missingBytes, turn };
      this.#admitNext();
      await turn.promise;
      unwanted.signal.throwIfAborted();
    };
    const settle = (phase: Phase): void => {
      if (wanted.phase.is === "fetching" && phase.is === "ready") this.#learnFrom(wanted.phase.tally);
      wanted.phase = phase;
      // A turn later, when its holders have asked for the next images that they need.
      setImmediate(() => this.#admitNext());
    };
    const name =
      image.name ?? ("context" in image ? relative(dirname(dirname(image.context)), image.context) : key);
    const watcher = { ...this.settings, signal: unwanted.signal, admit };
    const provided = provideImage({ ...image, name }, this.target, watcher).then(
      (ready) => {
        settle({ is: "ready" });
        return ready;
      },
      (error) => {
        settle({ is: "failed", atMs: Date.now() });
        throw new InfrastructureError("image_failed", messageOf(error));
      },
    );
    const wanted: Wanted = { image: provided, phase: { is: "looked up" }, holders: new Set(), unwanted };
    this.#wanted.set(key, wanted);
    return wanted;
  }

  #learnFrom({ downloadedBytes, addedBytes }: Tally): void {
    if (downloadedBytes > 0) this.#growth = Math.min(addedBytes / downloadedBytes, 2 * GROWTH_GUESS);
    else this.#lastAddedBytes = addedBytes;
  }

  /** In the order in which they were asked for. */
  #admitNext(): void {
    const all = [...this.#wanted.values()];
    const isLaunched = ({ holders }: Wanted): boolean => [...holders].some((it) => !this.#ahead.has(it));
    for (;;) {
      const queued = all.filter(({ phase }) => phase.is === "queued");
      const fetching = all.filter(({ phase }) => phase.is === "fetching");
      const next = queued.find(isLaunched) ?? queued[0];
      if (next?.phase.is !== "queued" || fetching.length >= FETCHES_MAX) return;
      // Waiting helps only if a rollout that holds an image can run, and so will let go of it.
      const stuck = new Set(queued.flatMap(({ holders }) => [...holders]));
      const willFree = ({ phase, holders }: Wanted): boolean =>
        phase.is === "fetching" || (phase.is === "ready" && [...holders].some((it) => !stuck.has(it)));
      if (!isLaunched(next) && all.some(willFree) && !this.#fit([next, ...fetching])) return;
      next.phase.turn.resolve();
      next.phase = { ...next.phase, is: "fetching" };
    }
  }

  #fit(images: readonly Wanted[]): boolean {
    const guess = ({ phase }: Wanted): number =>
      "missingBytes" in phase ? phase.missingBytes() * this.#growth || this.#lastAddedBytes : 0;
    const bytes = images.reduce((sum, wanted) => sum + guess(wanted), 0);
    return hasRoomFor(bytes, this.settings.bytesMax ?? defaultCap());
  }
}
