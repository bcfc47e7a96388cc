import { randomBytes } from "node:crypto";
import type { Gateway } from "../gateway/gateway.js";
import type { CallEvidence } from "../rollout/calls.js";
import type { Report } from "../rollout/report.js";
import type { RunContext, RunSettings } from "./settings.js";

/** As `reins serve` has them by default. */
const TRAINING = { includeLogProbs: true, temperature: { train: 1, val: 0.7 } };

/** The gateway that a run's agents call, if they need one. Nobody is given its master key. */
export async function startRunGateway({ settings, store }: RunContext): Promise<Gateway | undefined> {
  const { model, subject } = settings;
  if (!model && !subject.gateway) return undefined;
  // Loaded only now, because most of a short run's start would go on it.
  const { startGateway } = await import("../gateway/gateway.js");
  return startGateway({
    store,
    ...subject.gateway,
    key: randomBytes(32).toString("hex"),
    proxy: {
      defaultRules: model && {
        model: { name: model.name, url: model.url, key: process.env.REINS_MODEL_KEY },
        concurrency: model.concurrency,
        tokenBudget: model.tokenBudget,
        training: model.isTraining ? TRAINING : undefined,
      },
    },
  });
}

/** These say nothing of the agent: its key, its account, its rate limit or the server itself. */
const isModelFault = (status: number): boolean => [401, 402, 403, 429].includes(status) || status >= 500;

const HINTS: Record<number, string> = {
  401: " (the model server's key comes from REINS_MODEL_KEY)",
  502: " (is a model server at --model-url?)",
};

/** Completes a report with what the rollout did through the gateway. */
export function withActivity(
  report: Report,
  activity: CallEvidence,
  { model, scripts }: RunSettings,
): Report {
  const { calls, prompt_tokens, completion_tokens, calls_without_token_ids } = activity;
  const last_status = activity.main?.http_status ?? null;
  const isScored = report.fault !== "infrastructure";
  const reward = isScored && !scripts?.check ? (report.reward ?? activity.reward) : report.reward;
  if (!model) return { ...report, reward };

  const warnings = [
    report.details.warnings,
    isScored && calls === 0 && "made no model call through the proxy; does the agent use OPENAI_BASE_URL?",
    calls_without_token_ids > 0 && "got no token ids from the model server, so it cannot be trained on",
  ]
    .flat()
    .filter(Boolean);
  const details = {
    ...report.details,
    calls,
    prompt_tokens,
    completion_tokens,
    ...(warnings.length > 0 && { warnings }),
  };
  if (!isScored || last_status === null || !isModelFault(last_status)) return { ...report, reward, details };

  const error = [report.error, `its last model call failed with ${last_status}${HINTS[last_status] ?? ""}`]
    .filter(Boolean)
    .join("; ");
  return { ...report, state: "failed", error, fault: "infrastructure", reward: null, details };
}
