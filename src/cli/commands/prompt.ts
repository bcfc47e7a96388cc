import { resolve } from "node:path";
import type { Command } from "commander";
import { BadInputError } from "../../errors/bad-input.js";
import { LIMIT_OPTIONS, limitsOf, PARENT_OPTION } from "../../recipe/limits.js";
import { SANDBOX_OPTIONS, sandboxSettingsOf } from "../../recipe/sandbox-settings.js";
import type { SandboxedLauncher } from "../../sandboxes/isolated-sandbox.js";
import type { PermissionMode } from "../../schemas/session.js";
import { fromCallersFolder } from "../../sessions/command.js";
import { AgentError, RefusalError, SessionHost } from "../../sessions/index.js";
import { answerTimeoutWithin, LAST_TURN_SETTLE_MS } from "../../sessions/options.js";
import { SpawnError } from "../../tree/errors.js";
import { permissionsOption } from "../acp/permissions-flag.js";
import { promptText, TurnConsole } from "../acp/turn-console.js";
import { exitStatusOfFailedTurn, exitStatusOfSpawnError } from "../exit-status.js";
import { watchInterruption } from "../interruption.js";
import { addOptions, optionsGiven } from "../option-flags.js";

interface PromptFlags {
  cwd?: string;
  permissions: PermissionMode;
  mode?: string;
  authMethod?: string;
  dieWithParent?: boolean;
}

const HELP = `
The answer goes to stdout. --timeout covers the turn, and not the closing after it.
Exit status: 0 if the turn ended with end_turn, 1 for another ending, and otherwise as for reins exec.

Example:
  reins prompt "Fix the failing test" --permissions allow --timeout 10m -- opencode acp`;

export function define(command: Command): void {
  addOptions(command, LIMIT_OPTIONS, SANDBOX_OPTIONS, PARENT_OPTION)
    .description("give an ACP agent one prompt, and leave nothing of it running")
    .usage("TEXT [options] -- AGENT [ARG...]")
    .argument("<text>", "the prompt; - for stdin")
    .argument("<agent...>", "the agent's command, after --")
    .option("--cwd <folder>", "where the agent works (default: here)")
    .addOption(permissionsOption())
    .option("--mode <id>", "one of the agent's modes")
    .option("--auth-method <id>", "one of the agent's login methods")
    .addHelpText("after", HELP)
    .action(prompt);
}

async function prompt(argument: string, command: string[], flags: PromptFlags): Promise<void> {
  refuseUnquoted(command);
  const text = await promptText(argument);
  const settings = sandboxSettingsOf(optionsGiven(flags, SANDBOX_OPTIONS));
  const anchored = fromCallersFolder(command);
  if (!settings) return converse(text, anchored, flags);
  const { runInSandbox } = await import("../sandboxed.js");
  const writable = resolve(flags.cwd ?? ".");
  const request = {
    settings,
    limits: limitsOf(optionsGiven(flags, LIMIT_OPTIONS)),
    command: anchored,
    writable,
  };
  await runInSandbox(request, (launcher) =>
    converse(text, anchored, { ...flags, cwd: launcher.env.REINS_WORKDIR }, launcher),
  );
}

async function converse(
  text: string,
  command: string[],
  flags: PromptFlags,
  launcher?: SandboxedLauncher,
): Promise<void> {
  const interruption = watchInterruption(flags);
  const host = new SessionHost({ runtime: launcher });
  const output = new TurnConsole();
  const turn = takeTurn(host, output, text, command, flags, launcher?.env);
  const status = await Promise.race([turn, interruption.first.then(interruption.exitStatus)]).finally(() =>
    host.shutdown({ skip: interruption.force }),
  );
  await turn.catch(() => {});
  process.exitCode = status;
}

/** The second word of a prompt that was not quoted would be run as the agent. */
function refuseUnquoted(command: string[]): void {
  const dashes = process.argv.indexOf("--");
  if (dashes >= 0 && command.length > process.argv.length - dashes - 1)
    throw new BadInputError(
      "The prompt must be one argument. Put it in quotes, and the agent's command after --.",
    );
}

async function takeTurn(
  host: SessionHost,
  output: TurnConsole,
  text: string,
  command: string[],
  flags: PromptFlags,
  env?: SandboxedLauncher["env"],
): Promise<number> {
  const { timeoutMs, ...limits } = limitsOf(optionsGiven(flags, LIMIT_OPTIONS));
  try {
    const session = await host.open({
      ...limits,
      command,
      env,
      cwd: flags.cwd,
      mode: flags.mode,
      authMethod: flags.authMethod,
      answerTimeoutMs: answerTimeoutWithin(timeoutMs),
      onPermission: (request, withdrawn) => output.decide(flags.permissions, request, withdrawn),
    });
    const turn = session.prompt(text, {
      timeoutMs,
      settleMs: LAST_TURN_SETTLE_MS,
      signal: output.readerGone,
    });
    for await (const update of turn) await output.show(update);
    return output.conclude((await turn.result).stopReason);
  } catch (error) {
    if (!(error instanceof SpawnError || error instanceof AgentError || error instanceof RefusalError))
      throw error;
    output.remark(error.message);
    if (error instanceof SpawnError) return exitStatusOfSpawnError(error);
    return exitStatusOfFailedTurn(error instanceof AgentError ? error.outcome : undefined);
  }
}
