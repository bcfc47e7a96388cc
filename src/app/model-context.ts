// How many tokens a model's context holds, by its server's list of models.
import * as z from "zod";
import { Outbound } from "../proxy/outbound.js";
import { upstreamTarget } from "../proxy/upstream.js";
import type { Rules } from "../recipe/rules.js";

const LISTING_MS_MAX = 5000;

const tokens = z.int().min(1).optional().catch(undefined);
const listSchema = z.object({
  data: z.array(
    z.object({
      id: z.string(),
      // vLLM and SGLang. A LoRA adapter has none, and names its base model as `parent`.
      max_model_len: tokens,
      parent: z.string().nullish().catch(undefined),
      // OpenRouter
      context_length: tokens,
      // llama.cpp. Its n_ctx_train may be far more than the server was started with.
      meta: z.object({ n_ctx: tokens }).optional().catch(undefined),
    }),
  ),
});

export function contextInList(list: unknown, name: string): number | undefined {
  const models = listSchema.safeParse(list).data?.data ?? [];
  // llama.cpp answers with its one model, whatever name is asked for.
  const model = models.find(({ id }) => id === name) ?? (models.length === 1 ? models[0] : undefined);
  const base = models.find(({ id }) => id === model?.parent);
  return model?.max_model_len ?? model?.context_length ?? model?.meta?.n_ctx ?? base?.max_model_len;
}

/** A server that does not say leaves the rules as they are, and the agent with its own idea of the model. */
export async function withListedContext(rules: Rules): Promise<Rules> {
  const { model } = rules;
  if (model?.url === undefined || model.context !== undefined) return rules;
  const outbound = new Outbound(LISTING_MS_MAX);
  try {
    const target = upstreamTarget(model.url, "models");
    const { body } = await outbound.to(target.origin).request({
      ...target,
      method: "GET",
      headers: model.key ? { authorization: `Bearer ${model.key}` } : {},
      signal: AbortSignal.timeout(LISTING_MS_MAX),
    });
    return { ...rules, model: { ...model, listed_context: contextInList(await body.json(), model.name) } };
  } catch {
    return rules;
  } finally {
    await outbound.close();
  }
}
