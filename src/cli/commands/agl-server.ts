import type { Command } from "commander";
import { addServeOptions, type ServeFlags, serve } from "../serve/serve.js";

export function define(command: Command): void {
  addServeOptions(command)
    .description("stand in for Agent Lightning's server: the same as serve --fresh")
    .addHelpText("after", '\nExample:\n  reins agl-server port=8080 key="$AGL_KEY" &')
    .action((_settings: string[], flags: ServeFlags) => serve(command, { ...flags, fresh: true }));
}
