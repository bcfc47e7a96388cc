import { type Command, Option } from "commander";
import type { PermissionPolicy } from "../../acp/index.js";
import { PROFILE_NAMES } from "../../runners/acp/profile.js";

/** What `run` and `controller` both need to make rollouts of an ACP agent. */
export interface AcpFlags {
  prompt?: string;
  profile?: string;
  permissions?: PermissionPolicy;
}

export function addAcpFlags(command: Command): Command {
  return command
    .option("--prompt <text>", "what the agent is asked; {{field}} becomes that field of the task")
    .option(
      "--profile <name>",
      `a fresh home and settings for it: ${PROFILE_NAMES.join(", ")}, or a JSON file`,
    )
    .addOption(
      new Option("--permissions <policy>", "how to answer its requests (default: deny)").choices([
        "allow",
        "deny",
      ]),
    );
}
