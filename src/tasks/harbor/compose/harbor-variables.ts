// What Harbor's own run of docker compose has for variables.
import { judgeVariableNames } from "../../../agents/gateway-variables.js";
import type { Means } from "../../folder-task.js";
import type { EnvironmentConfig } from "../config.js";
import { expanded, sourceOf } from "../harbor-task.js";
import type { Variables } from "./variables.js";

export const MAIN_IMAGE_NAME = "hb__main";
const LOGS = { VERIFIER_LOGS: "/logs/verifier", AGENT_LOGS: "/logs/agent", ARTIFACTS: "/logs/artifacts" };

/**
 * A variable that a judge serves stays a reference, since its value is known only in a rollout. Without `means`,
 * the task runs on another machine, and none is missing yet.
 */
export function harborVariables(
  config: EnvironmentConfig,
  folder: string,
  means: Means | undefined,
  asked: Set<string>,
): Variables {
  const { docker_image = MAIN_IMAGE_NAME, cpus = 0, env } = config;
  const logs = Object.entries(LOGS).flatMap(([name, path]) =>
    ["HOST", "ENV"].map((side): [string, string] => [`${side}_${name}_PATH`, path]),
  );
  const memory = `${config.memory_mb ?? config.memory ?? 0}M`;
  const fixed = {
    CONTEXT_DIR: folder,
    MAIN_IMAGE_NAME,
    PREBUILT_IMAGE_NAME: docker_image,
    CPUS: String(cpus),
    MEMORY: memory,
  };
  const own = new Map([...logs, ...Object.entries(fixed)]);
  const served = means?.hasJudge ? judgeVariableNames().map((name) => [name, `\${${name}}`]) : [];
  const host: Record<string, string> = {
    __proto__: null,
    ...means?.inherited,
    ...Object.fromEntries(served),
  };
  const ofTask = (name: string): string | undefined =>
    means && Object.hasOwn(env, name) ? expanded({ name: env[name] as string }, host).name : undefined;
  return {
    get(name) {
      asked.add(name).add(sourceOf(String(env[name])) ?? name);
      return own.get(name) ?? ofTask(name) ?? host[name];
    },
    onMissing(name, reason) {
      if (means) throw new Error(`needs the variable ${name}, which is not set${reason && ` (${reason})`}`);
    },
  };
}
