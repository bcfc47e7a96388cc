import { linesOf } from "../../../json/lines.js";
import { type Deferred, deferred } from "../../../scope/deferred.js";
import { messageOf } from "../../../scope/message.js";
import { packageFile } from "../../../tree/package-files.js";
import { spawn } from "../../../tree/spawn.js";
import type { Tree } from "../../../tree/tree.js";
import type { RenderRequest } from "./render.js";
import type { RenderAnswer } from "./render-process.js";

const PROGRAM = "dist/agent-lightning/jobs/template/render-process.js";
const START_MS_MAX = 60_000;
const RENDER_MS_MAX = 10_000;
/** 256 MiB each, for JavaScript and for WebAssembly. */
const MEMORY_FLAGS = ["--max-old-space-size=256", "--wasm-max-mem-pages=4096"];
const EXHAUSTED = `it needs more than ${RENDER_MS_MAX / 1000} s, 256 MiB or the whole stack to render`;
const UNSTARTED = "Reins could not start the process that renders it";

/** Renders templates in order, in a process that is replaced when one of them exhausts it. */
export class Renderer {
  /** The first is the one that the process is working on. */
  readonly #unanswered: { line: string; manifest: Deferred<unknown> }[] = [];
  readonly #closed = new AbortController();
  /** Once it can take requests. */
  #ready: Tree | undefined;
  #isRunning = false;

  constructor() {
    void this.#keepRunning();
  }

  /** Rejects with what is wrong with the template. */
  render(request: RenderRequest): Promise<unknown> {
    const entry = { line: `${JSON.stringify(request)}\n`, manifest: deferred<unknown>() };
    if (this.#unanswered.push(entry) === 1) this.#ready?.setDeadline(RENDER_MS_MAX);
    this.#ready?.stdin?.write(entry.line);
    if (!this.#isRunning) void this.#keepRunning();
    return entry.manifest.promise;
  }

  /** What is unanswered stays so. */
  close(): void {
    this.#closed.abort();
  }

  async #keepRunning(): Promise<void> {
    this.#isRunning = true;
    do {
      const failure = await this.#serve().catch((error: unknown) => `${UNSTARTED}: ${messageOf(error)}`);
      this.#ready = undefined;
      if (this.#closed.signal.aborted) return;
      this.#unanswered.shift()?.manifest.reject(new Error(failure));
    } while (this.#unanswered.length > 0);
    this.#isRunning = false;
  }

  /** Until the process ends. Says why its current template failed. */
  async #serve(): Promise<string> {
    const tree = await spawn(process.execPath, [...MEMORY_FLAGS, packageFile(PROGRAM)], {
      env: {},
      stdio: ["pipe", "pipe", "ignore"],
      timeoutMs: START_MS_MAX,
      graceMs: 0,
      signal: this.#closed.signal,
    });
    tree.stdin?.on("error", () => {});
    for await (const lines of linesOf(tree.stdout as AsyncIterable<Buffer>)) {
      for (const line of lines) this.#take(JSON.parse(line), tree);
      tree.setDeadline(this.#unanswered.length > 0 ? RENDER_MS_MAX : 0);
    }
    await tree.done;
    return this.#ready ? EXHAUSTED : UNSTARTED;
  }

  #take(answer: RenderAnswer, tree: Tree): void {
    if (answer === "ready") {
      this.#ready = tree;
      for (const { line } of this.#unanswered) tree.stdin?.write(line);
    } else if ("error" in answer) this.#unanswered.shift()?.manifest.reject(new Error(answer.error));
    else this.#unanswered.shift()?.manifest.resolve(answer.manifest);
  }
}
