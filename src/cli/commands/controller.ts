import type { Command } from "commander";
import { defineController } from "../controller/control.js";

const HELP = `
Examples:
  reins controller runner_type=local agl_server.url=http://localhost:8080 agl_server.key="$AGL_KEY"
  reins controller --url http://trainer:8080 -j 100 --agent solver='node agent.js'`;

export function define(command: Command): void {
  defineController(command)
    .description("run a gateway's rollouts, on this machine or on Kubernetes")
    .addHelpText("after", HELP);
}
