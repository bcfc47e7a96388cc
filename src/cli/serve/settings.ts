import { type Command, Option } from "commander";
import * as z from "zod";
import { PROFILE_NAMES, sideCallsOf } from "../../agents/profiles/profile.js";
import { parseCount } from "../../app/quantities.js";
import type { ProxySettings } from "../../proxy/settings.js";
import { lenient, lenientBoolean } from "../../schemas/fields.js";
import type { CallRules } from "../../schemas/model.js";
import type { SettingValues } from "../settings.js";

const temperature = lenient(z.number().min(0));

export const SETTINGS = {
  host: {
    flag: "--host <address>",
    help: "where to listen: by default loopback, or every interface if there is a key",
    schema: z.string().min(1).optional(),
  },
  port: {
    flag: "--port <port>",
    help: "0 takes any free one",
    schema: lenient(z.int().min(0).max(65_535)).default(8080),
  },
  key: {
    flag: "--key <key>",
    help: "the master key; empty for none",
    schema: z.string().default(""),
    env: "REINS_KEY",
  },
  "default_proxy.model_name": {
    flag: "--model <name>",
    help: "the registered model that answers agents",
    schema: z.string().min(1).default("Qwen/Qwen2.5-7B-Instruct"),
  },
  "default_proxy.include_log_probs": {
    flag: "--include-log-probs <boolean>",
    help: "ask for log probabilities when training",
    schema: lenientBoolean.default(true),
  },
  "default_proxy.include_routed_experts": {
    flag: "--include-routed-experts <boolean>",
    help: "ask which experts each token was routed to when training",
    schema: lenientBoolean.default(false),
  },
  "default_proxy.train.temperature": {
    flag: "--train-temperature <number>",
    help: "for training rollouts",
    schema: temperature.default(1),
  },
  "default_proxy.val.temperature": {
    flag: "--val-temperature <number>",
    help: "for validation rollouts",
    schema: temperature.default(0.7),
  },
};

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
