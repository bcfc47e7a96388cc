import { type ChildProcess, fork } from "node:child_process";
import { fileURLToPath } from "node:url";
import { within } from "../../../scope/deadline.js";
import type { RenderRequest } from "./render.js";
import type { RenderAnswer } from "./render-process.js";

const PROGRAM = fileURLToPath(new URL("render-process.js", import.meta.url));
const RENDER_MS_MAX = 10_000;
/** 256 MiB each, for JavaScript and for WebAssembly. */
const MEMORY_FLAGS = ["--max-old-space-size=256", "--wasm-max-mem-pages=4096"];

/** Renders templates one at a time, in a process that is replaced when a template exhausts it. */
export class Renderer {
  #child: ChildProcess | undefined;
  #last: Promise<unknown> = Promise.resolve();

  /** Rejects with what is wrong with the template. */
  render(request: RenderRequest): Promise<unknown> {
    const turn = this.#last.then(() => this.#ask(request));
    this.#last = turn.catch(() => {});
    return turn;
  }

  close(): void {
    this.#child?.kill("SIGKILL");
    this.#child = undefined;
  }

  async #ask(request: RenderRequest): Promise<unknown> {
    if (!this.#child?.connected) {
      this.#child = fork(PROGRAM, {
        execArgv: MEMORY_FLAGS,
        env: {},
        stdio: ["ignore", "ignore", "ignore", "ipc"],
      });
      this.#child.on("error", () => {});
    }
    const child = this.#child;
    const answered = new Promise<RenderAnswer>((resolve, reject) => {
      child.once("message", resolve).once("exit", reject).send(request);
    });
    const answer = await within(RENDER_MS_MAX, "Rendering", answered).catch((): RenderAnswer => {
      this.close();
      return { error: `it needs more than ${RENDER_MS_MAX / 1000} s, 256 MiB or the whole stack to render` };
    });
    child.removeAllListeners("message").removeAllListeners("exit");
    if ("error" in answer) throw new Error(answer.error);
    return answer.manifest;
  }
}
