// The program that `Renderer` starts. It ends when its channel closes.
import { on } from "node:events";
import { messageOf } from "../../../scope/message.js";
import { isExhaustion } from "./jinja.js";
import { type RenderRequest, renderManifest } from "./render.js";

export type RenderAnswer = "ready" | { manifest: unknown } | { error: string };

/** Resolves once it is written. If the next template ends this process, no earlier one must take the blame. */
const tell = (answer: RenderAnswer): Promise<unknown> =>
  new Promise((resolve) => process.send?.(answer, resolve));

function answerTo(request: RenderRequest): RenderAnswer {
  try {
    return { manifest: renderManifest(request) };
  } catch (error) {
    if (isExhaustion(error)) process.exit(1);
    return { error: messageOf(error).split("\n")[0] ?? "" };
  }
}

// A Ctrl-C reaches the whole foreground group. Ending now would blame the template.
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) process.on(signal, () => {});
process.on("disconnect", () => process.exit());

const requests = on(process, "message");
await tell("ready");
for await (const [request] of requests) await tell(answerTo(request));
