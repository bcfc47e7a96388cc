// The program that `Renderer` starts. It ends when its channel closes.
import { messageOf } from "../../../scope/message.js";
import { isExhaustion } from "./jinja.js";
import { type RenderRequest, renderManifest } from "./render.js";

export type RenderAnswer = { manifest: unknown } | { error: string };

process.on("message", (request: RenderRequest) => {
  try {
    process.send?.({ manifest: renderManifest(request) } satisfies RenderAnswer);
  } catch (error) {
    if (isExhaustion(error)) process.exit(1);
    const message = messageOf(error);
    process.send?.({ error: message.split("\n")[0] ?? "" } satisfies RenderAnswer);
  }
});
// A Ctrl-C reaches the whole foreground group. Ending now would blame the template.
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) process.on(signal, () => {});
process.send?.("ready");
