import { BadInputError } from "../rollout/bad-input.js";
import type { AcpAgentOptions } from "../runners/acp/acp-agent.js";
import type { Agent } from "../runners/local/agent.js";
import { refuseSplicedCode, scriptsIn } from "../runners/script-arguments.js";
import type { Subject } from "./settings.js";
import { localSubject } from "./subjects.js";

export function acpSubject(options: AcpAgentOptions): Subject {
  const { command, prompt, permissions, profile } = options;
  if (!command[0]) throw new BadInputError("Name the ACP agent's command after --, or choose a --profile.");
  for (const script of scriptsIn(command)) refuseSplicedCode(script);
  // Loaded only when it is used, because the protocol's schemas would slow the start of every other run.
  let loaded: Promise<Agent> | undefined;
  const agent: Agent = async (stage) => {
    loaded ??= import("../runners/acp/acp-agent.js").then(({ acpAgent }) => acpAgent(options));
    return (await loaded)(stage);
  };
  const identity = {
    command,
    "--acp": true,
    "--prompt": prompt,
    "--permissions": permissions,
    "--profile": profile,
  };
  return localSubject(agent, { identity, templates: [prompt, ...command] });
}
