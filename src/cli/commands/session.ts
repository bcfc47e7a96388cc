import { resolve } from "node:path";
import type { Command } from "commander";
import { Connection, GatewayError } from "../../client/connection.js";
import { SessionsClient } from "../../client/sessions-client.js";
import { BadInputError } from "../../errors/bad-input.js";
import type { PermissionMode } from "../../schemas/session.js";
import { permissionsOption } from "../acp/permissions-flag.js";
import { takeRemoteTurn } from "../acp/remote-turn.js";
import { sessionsTable, sessionText } from "../acp/session-text.js";
import { promptText } from "../acp/turn-console.js";
import { endQuietlyOnClosedPipe, print, printJson } from "../output.js";
import { type GatewayFlags, keyOption, urlOption } from "../shared-flags.js";

const URL_DEFAULT = "http://localhost:8080";

const EXAMPLE = `
Example:
  reins serve --acp-agent coder='opencode acp' &
  id=$(reins session new coder)
  reins session prompt "$id" "Fix the failing test"
  reins session close "$id"`;

export function define(session: Command): void {
  addGatewayOptions(session)
    .description("talk to ACP agents that reins serve keeps")
    .addHelpText("after", EXAMPLE);
  const subcommand = (usage: string, description: string, example: string): Command =>
    addGatewayOptions(session.command(usage))
      .description(description)
      .addHelpText("after", `\nExample:\n  reins session ${example}`);

  subcommand(
    "new <name>",
    "open a session with the agent of that name, and print its id",
    "new coder --cwd ~/project",
  )
    .option("--cwd <folder>", "where it works, on the gateway's machine (default: here)")
    .addOption(permissionsOption())
    .action(
      (agent: string, { cwd = ".", permissions }: { cwd?: string; permissions: PermissionMode }, command) =>
        withSessions(command, async (sessions) => {
          await print(`${(await sessions.open({ agent, cwd: resolve(cwd), permissions })).id}\n`);
        }),
    );

  subcommand(
    "prompt <id> <text>",
    "take a turn, and stream the answer; - reads the text from stdin",
    'prompt 77c801ac "Run the tests"',
  ).action((id: string, text: string, _flags, command) =>
    withSessions(command, async (sessions) => {
      process.exitCode = await takeRemoteTurn(sessions, id, await promptText(text));
    }),
  );

  subcommand("ls", "list the sessions", "ls --all")
    .option("-a, --all", "with the last hundred that closed")
    .option("--json", "print JSON")
    .action(({ all, json }: { all?: boolean; json?: boolean }, command) =>
      withSessions(command, async (sessions) => {
        endQuietlyOnClosedPipe();
        const listed = (await sessions.list()).filter(({ state }) => all || state !== "closed");
        await (json ? printJson(listed) : print(sessionsTable(listed)));
      }),
    );

  subcommand("show <id>", "show its state, its processes and why it may not be evicted", "show 77c801ac")
    .option("--json", "print JSON, with its resource history")
    .action((id: string, { json }: { json?: boolean }, command) =>
      withSessions(command, async (sessions) => {
        endQuietlyOnClosedPipe();
        const detail = await sessions.get(id);
        await (json ? printJson(detail) : print(sessionText(detail)));
      }),
    );

  subcommand("cancel <id>", "cancel its turn", "cancel 77c801ac").action((id: string, _flags, command) =>
    withSessions(command, (sessions) => sessions.cancel(id)),
  );

  subcommand("close <id>", "end it and all that it started, or retry a cleanup that failed", "close 77c801ac")
    .option("--force", "kill at once")
    .action((id: string, { force = false }: { force?: boolean }, command) =>
      withSessions(command, (sessions) => sessions.close(id, force)),
    );
}

const addGatewayOptions = (command: Command): Command =>
  command.addOption(urlOption()).addOption(keyOption());

async function withSessions(
  command: Command,
  use: (sessions: SessionsClient) => Promise<unknown>,
): Promise<void> {
  // As after `id=$(reins session new …)` has failed.
  if (command.args[0] === "")
    throw new BadInputError(`The ${command.registeredArguments[0]?.name()} is empty.`);
  // The flags may stand before the subcommand or after it. Either beats a variable.
  const flag = (name: keyof GatewayFlags): string | undefined =>
    (command.getOptionValueSource(name) === "cli" ? command : command.parent)?.getOptionValue(name);
  const connection = new Connection({ url: flag("url") ?? URL_DEFAULT, key: flag("key") });
  try {
    await use(new SessionsClient(connection));
  } catch (error) {
    if (!(error instanceof GatewayError)) throw error;
    if (error.status === null)
      throw new Error(`${error.message}. Is reins serve running there?`, { cause: error });
    throw error.status < 500 ? new BadInputError(error.message, { cause: error }) : error;
  } finally {
    await connection.close();
  }
}
