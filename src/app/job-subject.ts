import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import type { Claim } from "../controller/ports.js";
import { BadInputError } from "../rollout/bad-input.js";
import { aglVariables, modelVariables } from "../runners/gateway-variables.js";
import { mappedEnvironment } from "../runners/local/environment.js";
import { GRACE_MS_DEFAULT } from "../tree/limits.js";
import type { RunContext, Subject } from "./settings.js";

export interface JobSubjectOptions {
  templatePath: string;
  namespace: string;
  ttlSeconds: number;
  jobsPerMinute: number;
  /** Where pods reach this run's gateway, which then listens on that port of every interface. */
  agentUrl?: string;
}

/** An agent that is a Kubernetes Job template. */
export function jobSubject({ templatePath, agentUrl, ...settings }: JobSubjectOptions): Subject {
  const template = readTemplate(templatePath);

  function variablesOf(
    { rollout }: Claim,
    { gateway, settings: { model, envMap } }: RunContext,
  ): Record<string, string> {
    const access = { url: agentUrl ?? gateway?.url ?? "", key: gateway?.agentKey(rollout.rollout_id) ?? "" };
    return {
      ...aglVariables(rollout, access),
      ...(model && { ...modelVariables(rollout, access), REINS_MODEL: model.name }),
      ...mappedEnvironment(envMap, rollout.input),
      REINS_ROLLOUT_ID: rollout.rollout_id,
    };
  }

  return {
    identity: { "--job-template": resolve(templatePath) },
    contents: {
      // Elsewhere, the Jobs of a run that was killed would not be found, and would run on beside their repeats.
      "--namespace": settings.namespace,
      "the Job template's digest": createHash("sha256").update(template).digest("hex").slice(0, 8),
    },
    templates: [],
    gateway: agentUrl === undefined ? {} : { host: "0.0.0.0", port: Number(new URL(agentUrl).port || 80) },
    async prepare() {
      const { connectCluster, kubernetesRunner } = await import("../runners/kubernetes/runner.js");
      const api = await connectCluster(settings.namespace, { mustAnswer: true });
      return (context, shared, onTrouble) => {
        if (agentUrl === undefined)
          onTrouble("Without --agent-url, pods on other machines cannot post rewards or call the model.");
        const runner = kubernetesRunner(api, {
          ...settings,
          graceSeconds: Math.max(1, Math.ceil((context.settings.limits.graceMs ?? GRACE_MS_DEFAULT) / 1000)),
          leavesJobs: false,
          keepsEveryLog: true,
          plan: (claim) => ({ template, env: variablesOf(claim, context) }),
          onTrouble,
        });
        shared.defer(() => runner.close());
        return runner;
      };
    },
  };
}

function readTemplate(path: string): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(path));
  } catch (error) {
    throw new BadInputError(`Cannot read the Job template ${path}: ${(error as Error).message}.`);
  }
}
