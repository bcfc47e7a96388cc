// The program that `Renderer` starts. It answers each line of JSON with one.
import { linesOf } from "../../../json/lines.js";
import { messageOf } from "../../../scope/message.js";
import { isExhaustion } from "./jinja.js";
import { type RenderRequest, renderManifest } from "./render.js";

export type RenderAnswer = "ready" | { manifest: unknown } | { error: string };

/** Resolves once it is written. If the next template ends this process, no earlier one must take the blame. */
const tell = (answer: RenderAnswer): Promise<unknown> =>
  new Promise((resolve) => process.stdout.write(`${JSON.stringify(answer)}\n`, resolve));

function answerTo(request: RenderRequest): RenderAnswer {
  try {
    return { manifest: renderManifest(request) };
  } catch (error) {
    if (isExhaustion(error)) process.exit(1);
    return { error: messageOf(error).split("\n")[0] ?? "" };
  }
}

await tell("ready");
for await (const lines of linesOf(process.stdin))
  for (const line of lines) await tell(answerTo(JSON.parse(line)));
