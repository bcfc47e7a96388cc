import { hostname } from "node:os";
import type { Command } from "commander";
import { parseNamedCommand } from "../../app/named-commands.js";
import { parseDuration } from "../../app/quantities.js";
import { Connection } from "../../client/connection.js";
import { Controller } from "../../controller/controller.js";
import { StoreLedger } from "../../controller/ledger.js";
import { connectQueue } from "../../controller/remote/connect.js";
import { shutDownController } from "../../controller/shut-down.js";
import { BadInputError } from "../../rollout/bad-input.js";
import { LEASE_MS_DEFAULT, leaseSchema } from "../../rollout/claim.js";
import { PYTHON_DEFAULT } from "../../runners/local/python-agent.js";
import { Scope } from "../../scope/scope.js";
import { Store } from "../../store/store.js";
import { addAcpFlags } from "../acp/rollout-flags.js";
import { watchInterruption } from "../interruption.js";
import { addLimitFlags } from "../limit-flags.js";
import { createLog } from "../log.js";
import { addLogFlags } from "../log-flags.js";
import { addScriptFlags } from "../script-flags.js";
import { addSettings, readSettings } from "../settings.js";
import { stateOption } from "../state-flag.js";
import { loggingObserver } from "./logging.js";
import { chooseRunner, type RunnerFlags } from "./runners.js";
import { SETTINGS } from "./settings.js";

interface ControllerFlags extends RunnerFlags {
  state: string;
  lease?: number;
  dieWithParent?: boolean;
}

export function defineController(command: Command): Command {
  addSettings(command, SETTINGS)
    .option("--shared-key", "give agents the master key, not one that is good for their own rollout only")
    .option(
      "--lease <duration>",
      "how long the gateway waits for a silent controller (default: 60s)",
      parseDuration,
    )
    .addOption(stateOption())
    .option("--die-with-parent", "stop when the process that started reins ends")
    .action((_settings: string[], flags: ControllerFlags) => control(command, flags));
  addLogFlags(command)
    .optionsGroup("Local agents (--timeout is a ceiling on each rollout's own):")
    .option("--agent <NAME=COMMAND>", "run this for rollouts whose agent_class is NAME", parseNamedCommand)
    .option("--python <path>", "the interpreter for every other agent_class", PYTHON_DEFAULT);
  addLimitFlags(command)
    .optionsGroup("ACP coding agents (--prompt is {{prompt}} by default):")
    .option("--acp-agent <NAME=COMMAND>", "as --agent, for one turn of a fresh session", parseNamedCommand);
  return addScriptFlags(addAcpFlags(command));
}

/** Runs a gateway's rollouts until a signal comes. */
async function control(command: Command, flags: ControllerFlags): Promise<void> {
  const settings = readSettings(command, SETTINGS);
  const { lease: lease_ms = LEASE_MS_DEFAULT } = flags;
  if (!leaseSchema.shape.lease_ms.safeParse(lease_ms).success)
    throw new BadInputError("--lease must be from 100ms to 24h.");
  const log = createLog();
  const observer = loggingObserver(log);
  const choice = await chooseRunner(settings, flags);
  const { type, slots, pollMs } = choice;
  const interruption = watchInterruption(flags);
  const interrupted = new AbortController();
  void interruption.first.then(() => interrupted.abort());

  const shared = new Scope();
  try {
    const store = new Store(flags.state);
    shared.defer(() => store.close());
    const key = settings["agl_server.key"];
    const connection = new Connection({ url: settings["agl_server.url"], key });
    shared.defer(() => connection.close());
    const identity = { id: `${hostname()}-${process.pid}`, host: hostname(), runner: type, slots };
    const lease = { lease_ms, on_expiry: type === "k8s" ? "hand-over" : "lose" } as const;
    const options = { connection, key, pollMs, controller: identity, lease, observer };
    const { queue, isPushed } = await connectQueue(options, interrupted.signal);
    shared.defer(() => queue.close());

    const ledger = new StoreLedger(store, `${type} ${connection.url}`);
    const runner = choice.create(store, shared, observer.onTrouble);
    const controller = new Controller({ queue, ledger, runner, slots, observer });
    const manner = isPushed ? "which pushes it" : `polling every ${pollMs / 1000} s`;
    log.info({ runner: type, slots, state: store.folder }, `Taking work from ${connection.url}, ${manner}`);
    try {
      const halt = controller.halted.then((error) => Promise.reject(error));
      log.info(`Stopping on ${await Promise.race([interruption.first, halt])}`);
    } finally {
      await shutDownController(controller, interruption.second);
    }
  } catch (error) {
    if (error !== interrupted.signal.reason) throw error;
  } finally {
    await shared.stop();
  }
  process.exitCode = interruption.exitStatus();
}
