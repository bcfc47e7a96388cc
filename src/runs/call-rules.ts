import { type CallRules, type ModelAccess, NO_MODEL } from "../schemas/model.js";
import type { Run } from "../store/runs.js";
import type { Keys } from "./model-keys.js";

/** At any other, tokens are not sampled from the policy as it is. */
const TRAINING_TEMPERATURE = 1;
const PATIENCE_MS_DEFAULT = 600_000;

/** How the proxy treats a run's calls. Without a model of its own, it has its gateway's. */
export function callRulesOf(
  { rules }: Run,
  keys: Keys,
  gateway: CallRules | undefined,
  ownUrl: string | null = null,
): CallRules {
  const {
    model = { name: (gateway?.model ?? NO_MODEL).name, url: gateway?.model.url },
    judge,
    train,
  } = rules;
  const access = ({ name, url }: ModelAccess, given: Keys["model"]): ModelAccess => ({
    name,
    url,
    key: url !== undefined && given?.url === url ? given.key : undefined,
  });
  const temperature = model.temperature ?? gateway?.training?.temperature?.train ?? TRAINING_TEMPERATURE;
  return {
    model:
      ownUrl === null
        ? access(model, keys.model)
        : { ...access({ name: model.name, url: ownUrl }, keys.model), isRolloutsOwn: true },
    judge: judge && access(judge, keys.judge),
    api: model.api ?? (model.url === gateway?.model.url ? gateway?.api : undefined),
    training: train
      ? { includeLogProbs: true, ...gateway?.training, temperature: { train: temperature, val: temperature } }
      : undefined,
    sampling: {
      temperature: model.temperature,
      topP: model.top_p,
      seed: model.seed,
      maxOutputTokens: model.max_output_tokens,
    },
    request: model.request,
    tokenServer: train ? model.server : undefined,
    sideCalls: rules.side_calls,
    patienceMs: rules.model_patience_ms ?? PATIENCE_MS_DEFAULT,
    concurrency: model.concurrency,
    tokenBudget: rules.token_budget,
    callsMax: rules.max_calls ?? gateway?.callsMax,
    tokensMax: rules.max_tokens ?? gateway?.tokensMax,
  };
}
