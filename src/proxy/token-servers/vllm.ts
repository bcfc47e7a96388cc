// vLLM renders a request, generates from ids, and parses what it generated, by a route each.
import { RawJson } from "../../json/raw-json.js";
import { isFilledList, isPresent, textOf } from "../../json/values.js";
import type { TokenIds } from "./token-ids.js";
import { IdsRefusedError, idsIn, objectOf, type Post, type TokenServer } from "./token-server.js";

const ABORTED = RawJson.of({
  choices: [{ index: 0, message: { role: "assistant", content: null }, finish_reason: "abort" }],
});

export const vllm: TokenServer = {
  chatGivesIds: true,
  obstacleIn: () => undefined,
  async render(post, request) {
    const rendered = await post("v1/chat/completions/render", request);
    const ids = idsIn(rendered.get("token_ids"), "a rendered prompt");
    return {
      ids,
      async sample(prompt) {
        // Their places are given as offsets, which other ids before them would move.
        if (isPresent(rendered.get("features"))) throw new IdsRefusedError("the request has images or audio");
        const settings = settingsFor(request, rendered, prompt.count() - ids.count());
        const generated = await post(
          "inference/v1/generate",
          objectOf({ token_ids: prompt.json, ...settings }, rendered),
        );
        return parsed(post, request, prompt, generated);
      },
    };
  },
};

/** With no limit in the request, the rendered one is all the room that the rendered prompt leaves. */
function settingsFor(request: RawJson, rendered: RawJson, addedTokens: number): object {
  const settings = rendered.get("sampling_params");
  const limit = Number(settings?.get("max_tokens")?.text);
  const asked = [request.get("max_completion_tokens"), request.get("max_tokens")].find(isPresent);
  if (!limit || addedTokens <= 0 || limit === Number(asked?.text)) return {};
  return { sampling_params: settings?.with({ max_tokens: Math.max(1, limit - addedTokens) }) };
}

async function parsed(post: Post, request: RawJson, prompt: TokenIds, generated: RawJson): Promise<RawJson> {
  const sampled = generated.get("choices")?.elements() ?? [];
  if (sampled.some((choice) => textOf(choice.get("finish_reason")) === "abort")) return ABORTED;
  const [echoed, counted] = [generated.get("prompt_token_ids"), generated.get("usage", "prompt_tokens")];
  const [prompt_tokens, prompt_token_ids] = [prompt.count(), prompt.json];
  const isOther =
    (isFilledList(echoed) && !idsIn(echoed, "its prompt").equals(prompt)) ||
    (isPresent(counted) && Number(counted.text) !== prompt_tokens);
  if (isOther) throw new IdsRefusedError("it sampled after other ids than it was sent");
  const answer = await post(
    "v1/chat/completions/derender",
    objectOf({
      model: request.get("model"),
      generate_response: generated,
      prompt_tokens,
      prompt_token_ids,
      chat_request: request,
    }),
  );
  const choices = answer
    .get("choices")
    ?.elements()
    .map((choice, at) => choice.with({ token_ids: idsIn(sampled[at]?.get("token_ids"), "its answer").json }));
  return objectOf({ prompt_token_ids, choices }, answer);
}
