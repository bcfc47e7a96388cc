import type { Claim } from "../../controller/ports.js";
import type { Limits } from "../../tree/limits.js";
import { aglVariables, modelVariables } from "../gateway-variables.js";
import type { Agent } from "./agent.js";
import { mappedEnvironment } from "./environment.js";
import { pythonAgent } from "./python-agent.js";
import type { Plan } from "./stages.js";

export interface RolloutPlanOptions {
  gatewayUrl: string;
  /** Given to every agent in place of its own key. */
  sharedKey?: string;
  /** What the operator has named. Any other `agent_class` is a Python class. */
  agents: ReadonlyMap<string, Agent>;
  python: string;
  /** Its timeout is a ceiling on each rollout's own. */
  limits: Limits;
}

/** How to run a rollout that a trainer described. */
export function planFromConfig({ rollout, agentKey = "" }: Claim, options: RolloutPlanOptions): Plan {
  const { local, timeout_seconds } = rollout.config;
  if (!local?.agent_class) throw new Error("invalid rollout config: missing config.local.agent_class");
  const named = options.agents.get(local.agent_class);
  if (!named && options.agents.size > 0 && !/[:.]/.test(local.agent_class)) {
    const names = [...options.agents.keys()].join(", ");
    throw new Error(`no agent is named ${JSON.stringify(local.agent_class)}; this controller has ${names}`);
  }
  const access = { url: options.gatewayUrl, key: options.sharedKey ?? agentKey };
  const timeouts = [timeout_seconds * 1000, options.limits.timeoutMs ?? 0].filter((ms) => ms > 0);
  return {
    agent: named ?? pythonAgent(options.python, local.agent_class),
    agentView: {
      task: rollout.input,
      env: {
        ...aglVariables(rollout, access),
        // A class written for Agent Lightning may use these for a model of its own, such as a judge.
        ...(named && modelVariables(rollout, access)),
        ...mappedEnvironment(local.env_map, rollout.input),
      },
    },
    limits: {
      ...options.limits,
      timeoutMs: timeouts.length > 0 ? Math.min(Number.MAX_SAFE_INTEGER, ...timeouts) : 0,
    },
  };
}
