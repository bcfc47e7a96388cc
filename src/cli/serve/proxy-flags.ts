import { type Command, Option } from "commander";
import type { SettingValues } from "../../agent-lightning/settings/hydra.js";
import type { SETTINGS } from "../../agent-lightning/settings/server.js";
import { PROFILE_NAMES, sideCallsOf } from "../../agents/profiles/profile.js";
import type { ProxySettings } from "../../proxy/settings.js";
import { parseCount } from "../../recipe/quantities.js";
import type { CallRules } from "../../schemas/model.js";

/** What Agent Lightning has no setting for. */
export interface ProxyFlags {
  modelApi: CallRules["api"];
  holdCalls?: boolean;
  maxCalls?: number;
  maxTokens?: number;
  maxOutputTokens?: number;
}

export const addProxyFlags = (command: Command): Command =>
  command
    .addOption(
      new Option("--model-api <api>", "chat: the model servers speak only chat completions, so translate")
        .choices(["native", "chat"])
        .default("native"),
    )
    .option("--hold-calls", "have a pause hold model calls until the resume, instead of refusing them")
    .option("--max-calls <count>", "model calls for each rollout", parseCount(1))
    .option("--max-tokens <count>", "tokens for each rollout, in and out", parseCount(1))
    .option("--max-output-tokens <count>", "lower each request's limit to this", parseCount(1));

export function proxyFrom(settings: SettingValues<typeof SETTINGS>, flags: ProxyFlags): ProxySettings {
  return {
    holdsCalls: flags.holdCalls,
    defaultRules: {
      api: flags.modelApi,
      // The queue's rollouts have no run to say which profile they use.
      sideCalls: PROFILE_NAMES.flatMap((name) => sideCallsOf(name)),
      callsMax: flags.maxCalls,
      tokensMax: flags.maxTokens,
      sampling: { maxOutputTokens: flags.maxOutputTokens },
      model: { name: settings["default_proxy.model_name"], key: process.env.REINS_MODEL_KEY },
      training: {
        includeLogProbs: settings["default_proxy.include_log_probs"],
        includeRoutedExperts: settings["default_proxy.include_routed_experts"],
        temperature: {
          train: settings["default_proxy.train.temperature"],
          val: settings["default_proxy.val.temperature"],
        },
      },
    },
  };
}
