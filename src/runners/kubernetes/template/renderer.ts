import { type ChildProcess, fork } from "node:child_process";
import { within } from "../../../scope/deadline.js";
import { packageFile } from "../../../tree/package-files.js";
import type { RenderRequest } from "./render.js";
import type { RenderAnswer } from "./render-process.js";

const PROGRAM = "dist/runners/kubernetes/template/render-process.js";
const START_MS_MAX = 60_000;
const RENDER_MS_MAX = 10_000;
/** 256 MiB each, for JavaScript and for WebAssembly. */
const MEMORY_FLAGS = ["--max-old-space-size=256", "--wasm-max-mem-pages=4096"];

/** Renders templates one at a time, in a process that is replaced when a template exhausts it. */
export class Renderer {
  #child: ChildProcess | undefined;
  #isClosed = false;
  #last: Promise<unknown> = this.#start().catch(() => {});

  /** Rejects with what is wrong with the template. */
  render(request: RenderRequest): Promise<unknown> {
    const turn = this.#last.then(() => this.#ask(request));
    this.#last = turn.catch(() => {});
    return turn;
  }

  close(): void {
    this.#isClosed = true;
    this.#discard();
  }

  async #start(): Promise<ChildProcess> {
    if (this.#isClosed) throw new Error("Reins is stopping");
    const child = fork(packageFile(PROGRAM), {
      execArgv: MEMORY_FLAGS,
      env: {},
      stdio: ["ignore", "ignore", "ignore", "ipc"],
    });
    this.#child = child.on("error", () => {});
    await nextMessage(child, START_MS_MAX).catch(() => {
      this.#discard();
      throw new Error("Reins could not start the process that renders it");
    });
    return child;
  }

  async #ask(request: RenderRequest): Promise<unknown> {
    const child = this.#child?.connected ? this.#child : await this.#start();
    child.send(request);
    const answer = await nextMessage<RenderAnswer>(child, RENDER_MS_MAX).catch(() => {
      this.#discard();
      return { error: `it needs more than ${RENDER_MS_MAX / 1000} s, 256 MiB or the whole stack to render` };
    });
    if ("error" in answer) throw new Error(answer.error);
    return answer.manifest;
  }

  #discard(): void {
    this.#child?.kill("SIGKILL");
    this.#child = undefined;
  }
}

function nextMessage<Message>(child: ChildProcess, deadlineMs: number): Promise<Message> {
  const message = new Promise<Message>((resolve, reject) =>
    child.once("message", resolve).once("close", reject),
  );
  return within(deadlineMs, "Rendering", message).finally(() => child.removeAllListeners("close"));
}
