import { randomBytes } from "node:crypto";
import type { Command } from "commander";
import { BadInputError } from "../../errors/bad-input.js";
import { cancelRoute } from "../../gateway/routes/claims.js";
import { dashboardRoutes } from "../../gateway/routes/dashboard.js";
import { viewingRoutes } from "../../gateway/routes/inspection.js";
import { metricsRoute } from "../../gateway/routes/metrics.js";
import { Access, isLoopbackName } from "../../http/access.js";
import { serveRoutes } from "../../http/server.js";
import { parseCount } from "../../recipe/quantities.js";
import { Inspector } from "../../results/inspector.js";
import { openExistingStore } from "../inspect/source.js";
import { watchInterruption } from "../interruption.js";
import { createLog } from "../log.js";
import { keyOption, stateOption } from "../shared-flags.js";

interface ViewFlags {
  state: string;
  host: string;
  port: number;
  key?: string;
}

export function define(command: Command): void {
  command
    .description("serve the dashboard for a state folder, also while a run is going")
    .addOption(stateOption())
    .option("--port <port>", "0 takes any free one", parseCount(0, 65_535), 7575)
    .option("--host <address>", "where to listen; beyond loopback it needs a key", "127.0.0.1")
    .addOption(keyOption("the key that it asks for, in place of a fresh one in its link"))
    .addHelpText("after", "\nExample:\n  reins view --state .reins")
    .action(view);
}

async function view({ state, host, port, key: given }: ViewFlags): Promise<void> {
  const isLoopback = isLoopbackName(host);
  if (!given && !isLoopback)
    throw new BadInputError(
      `Without a key of your own, the dashboard listens only on loopback, not on ${host}. Set REINS_KEY.`,
    );
  // Every user of a machine can reach its loopback.
  const key = given || randomBytes(24).toString("base64url");
  const interruption = watchInterruption();
  const store = openExistingStore(state);
  try {
    const inspector = new Inspector(store);
    const routes = [
      ...dashboardRoutes(),
      ...viewingRoutes(inspector),
      cancelRoute(store),
      metricsRoute(inspector),
    ];
    const access = new Access({ key, secret: store.secret(), isLoopback });
    const server = await serveRoutes(routes, { access, host, port, log: createLog() });
    process.stdout.write(`${server.url}/${given ? "" : `#key=${key}`}\n`);
    process.stderr.write(`Serving the dashboard for ${store.folder}. Ctrl-C ends it.\n`);
    await interruption.first;
    await server.stop();
  } finally {
    store.close();
  }
  process.exitCode = interruption.exitStatus();
}
