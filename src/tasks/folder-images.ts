import { once } from "node:events";
import { appendFileSync, mkdirSync, rmSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import type { Engine, Image } from "../sandboxes/engine.js";
import { imagesFolder, keyOf } from "../sandboxes/images/cache.js";
import { type ImageSource, provideImage } from "../sandboxes/images/provide.js";
import { attempt } from "../sandboxes/system-folders.js";
import { messageOf } from "../scope/message.js";
import { InfrastructureError } from "../scoring/infrastructure-error.js";

/** An image to pull, or a folder with a Dockerfile to build. */
export type TaskImage = { reference: string } | { context: string; digest: string; timeoutMs: number };

/** The samples of one task share a failure, and a later try gets a fresh one. */
const FAILURE_KEPT_MS = 60_000;

interface Wanted {
  image: Promise<Image>;
  waiting: number;
  unwanted: AbortController;
}

/** The tasks' images. Each is pulled or built when a rollout first wants it, while other rollouts run on. */
export class TaskImages {
  readonly #wanted = new Map<string, Wanted>();

  constructor(
    private readonly engine: Engine,
    private readonly onProgress: (message: string) => void,
  ) {}

  /** The work stops once nobody waits for it. */
  async get(image: TaskImage, signal: AbortSignal = new AbortController().signal): Promise<Image> {
    signal.throwIfAborted();
    const name =
      "reference" in image ? image.reference : relative(dirname(dirname(image.context)), image.context);
    const key = "reference" in image ? name : image.digest;
    const wanted = this.#wanted.get(key) ?? this.#begin(key, { name, ...image });
    wanted.waiting++;
    await Promise.race([wanted.image.catch(() => {}), once(signal, "abort")]);
    if (--wanted.waiting === 0 && signal.aborted) {
      this.#wanted.delete(key);
      wanted.unwanted.abort();
      await wanted.image.catch(() => {});
    }
    signal.throwIfAborted();
    return wanted.image;
  }

  #begin(key: string, source: ImageSource): Wanted {
    const log = join(imagesFolder(), "logs", `${keyOf(key)}.log`);
    const unwanted = new AbortController();
    let hasLog = false;
    const onOutput = (chunk: Buffer): void =>
      attempt(() => {
        if (!hasLog) {
          mkdirSync(dirname(log), { recursive: true });
          rmSync(log, { force: true });
          this.onProgress(`Image ${source.name}: its log is ${log}`);
        }
        hasLog = true;
        appendFileSync(log, chunk);
      });
    const image = provideImage(source, this.engine, {
      signal: unwanted.signal,
      onOutput,
      onProgress: this.onProgress,
    }).catch((error) => {
      setTimeout(
        () => this.#wanted.get(key)?.image === image && this.#wanted.delete(key),
        FAILURE_KEPT_MS,
      ).unref();
      throw new InfrastructureError(
        "image_failed",
        `${messageOf(error)}${hasLog ? ` (its log is ${log})` : ""}`,
      );
    });
    const wanted = { image, waiting: 0, unwanted };
    this.#wanted.set(key, wanted);
    return wanted;
  }
}
