import type { Command } from "commander";
import { defineController } from "../controller/control.js";

export function define(command: Command): void {
  defineController(command)
    .description("stand in for Agent Lightning's controller: the same as controller")
    .addHelpText("after", '\nExample:\n  reins agl-controller runner_type=local agl_server.key="$AGL_KEY" &');
}
