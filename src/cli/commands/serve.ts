import type { Command } from "commander";
import { addServeOptions, type ServeFlags, serve } from "../serve/serve.js";

const HELP = `
The model servers' own key, if they need one, comes from REINS_MODEL_KEY.

Example:
  reins serve port=8080 key="$AGL_KEY" default_proxy.model_name=Qwen/Qwen3-4B`;

export function define(command: Command): void {
  command.option("--fresh", "cancel unfinished rollouts, interrupt runs and forget model servers");
  addServeOptions(command)
    .description("serve the rollout queue, the recording model proxy and ACP sessions")
    .addHelpText("after", HELP)
    .action((_settings: string[], flags: ServeFlags) => serve(command, flags));
}
