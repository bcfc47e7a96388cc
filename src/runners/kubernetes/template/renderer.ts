import { type ChildProcess, fork } from "node:child_process";
import { systemClock } from "../../../scope/clock.js";
import { type Deferred, deferred } from "../../../scope/deferred.js";
import { packageFile } from "../../../tree/package-files.js";
import type { RenderRequest } from "./render.js";
import type { RenderAnswer } from "./render-process.js";

const PROGRAM = "dist/runners/kubernetes/template/render-process.js";
const START_MS_MAX = 60_000;
const RENDER_MS_MAX = 10_000;
/** 256 MiB each, for JavaScript and for WebAssembly. */
const MEMORY_FLAGS = ["--max-old-space-size=256", "--wasm-max-mem-pages=4096"];
const EXHAUSTED = `it needs more than ${RENDER_MS_MAX / 1000} s, 256 MiB or the whole stack to render`;
const UNSTARTED = "Reins could not start the process that renders it";

/** Renders templates in order, in a process that is replaced when one of them exhausts it. */
export class Renderer {
  /** All have been sent to the process. The first is the one that it is working on. */
  readonly #unanswered: { request: RenderRequest; manifest: Deferred<unknown> }[] = [];
  #child: ChildProcess | undefined = this.#start();
  #isReady = false;
  #cancelDeadline: (() => void) | undefined;

  /** Rejects with what is wrong with the template. */
  render(request: RenderRequest): Promise<unknown> {
    const manifest = deferred<unknown>();
    this.#child ??= this.#start();
    this.#child.send(request);
    if (this.#unanswered.push({ request, manifest }) === 1) this.#restartDeadline();
    return manifest.promise;
  }

  /** What is unanswered stays so. */
  close(): void {
    this.#cancelDeadline?.();
    this.#child?.removeAllListeners("message").removeAllListeners("close").kill("SIGKILL");
    this.#child = undefined;
    this.#isReady = false;
  }

  #start(): ChildProcess {
    return fork(packageFile(PROGRAM), {
      execArgv: MEMORY_FLAGS,
      env: {},
      stdio: ["ignore", "ignore", "ignore", "ipc"],
    })
      .on("error", () => {})
      .on("close", () => this.#replace())
      .on("message", (answer: RenderAnswer) => {
        if (answer === "ready") this.#isReady = true;
        else if ("error" in answer) this.#unanswered.shift()?.manifest.reject(new Error(answer.error));
        else this.#unanswered.shift()?.manifest.resolve(answer.manifest);
        this.#restartDeadline();
      });
  }

  #replace(): void {
    this.#unanswered.shift()?.manifest.reject(new Error(this.#isReady ? EXHAUSTED : UNSTARTED));
    this.close();
    for (const { request, manifest } of this.#unanswered.splice(0))
      this.render(request).then(manifest.resolve, manifest.reject);
  }

  #restartDeadline(): void {
    this.#cancelDeadline?.();
    if (this.#unanswered.length === 0) return;
    this.#cancelDeadline = systemClock.after(this.#isReady ? RENDER_MS_MAX : START_MS_MAX, () =>
      this.#replace(),
    );
  }
}
