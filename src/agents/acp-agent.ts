import { RawJson, stringify } from "../json/raw-json.js";
import { fillPlaceholders } from "../recipe/placeholders.js";
import { fillCommand } from "../recipe/script-arguments.js";
import { messageOf } from "../scope/message.js";
import { AnswerText } from "../sessions/answer-text.js";
import { fromCallersFolder } from "../sessions/command.js";
import {
  AgentError,
  type PermissionPolicy,
  RefusalError,
  type Session,
  SessionHost,
  type SessionOptions,
} from "../sessions/index.js";
import { answerTimeoutWithin, LAST_TURN_SETTLE_MS } from "../sessions/options.js";
import type { CappedLog } from "../store/capped-log.js";
import { unmeasuredOutcome } from "../tree/outcome.js";
import type { Agent, AgentEnding } from "./agent.js";
import { applyProfile } from "./profiles/apply-profile.js";
import type { Profile } from "./profiles/profile.js";

const DENIED = "had a request for permission denied; --permissions allow grants them";
const WORK_UPDATES = ["agent_message_chunk", "agent_thought_chunk", "tool_call", "tool_call_update", "plan"];
/** The protocol's own words are "Authentication required". */
const LOGIN_WORDS = /authenticat|unauthori[sz]ed|\b(log|sign)(ged|ed)?[ -]?in\b|api.key|credentials/i;

export interface AcpAgentOptions {
  command: readonly string[];
  /** Where the command's files are. Default: this process's folder. */
  folder?: string;
  /** May hold placeholders. */
  prompt: string;
  permissions: PermissionPolicy;
  profile?: Profile;
}

/** What the turn says of the rollout, where the outcome alone does not. */
type TurnFacts = Pick<AgentEnding, "failure" | "infrastructureFault"> & { stopReason?: string };

/** An agent that is one turn of a fresh ACP session, in the rollout's work folder. */
export function acpAgent({ command, folder, prompt, permissions, profile }: AcpAgentOptions): Agent {
  const anchored = fromCallersFolder(command, folder);
  return async (stage) => {
    const text = fillPlaceholders(prompt, stage.task);
    const { timeoutMs, ...limits } = stage.limits;
    const [stderr, transcript] = [stage.log("stderr"), stage.log("transcript")];
    let denials = 0;
    const settings: Pick<SessionOptions, "env" | "mcpServers"> = profile
      ? await applyProfile(profile, stage)
      : { env: stage.env };
    const host = new SessionHost({
      runtime: { spawn: stage.spawn, spawnShell: stage.spawnShell, files: stage.files },
    });
    const { session, ready } = stage.scope.add(host).begin({
      ...limits,
      ...settings,
      mcpServers: [...(settings.mcpServers ?? []), ...(stage.equipment?.mcpServers ?? [])],
      command: fillCommand(anchored, stage.task),
      cwd: stage.workdir,
      answerTimeoutMs: answerTimeoutWithin(timeoutMs),
      onStderr: (chunk) => stderr.write(chunk),
      onWire: (from, line) => transcript.write(Buffer.from(transcriptLine(from, line))),
      onPermission() {
        if (permissions === "deny") denials++;
        return permissions;
      },
    });
    void session.decided.then((cause) => cause !== "spawn-failed" && stage.decide(cause));

    const stdout = stage.log("stdout");
    const { stopReason, ...facts } = await ready.then(() => {
      stage.control({
        setDeadline: (leftMs) => session.moveTurnDeadline(leftMs),
        // A failure shows in the outcome.
        cap: () => void session.close({ cause: "capped" }).catch(() => {}),
      });
      return takeTurn(session, text, timeoutMs, stdout);
    }, factsOfFailedOpening);
    const ending = (): AgentEnding => ({
      ...facts,
      outcome: session.outcome ?? unmeasuredOutcome("completed", session.state !== "cleanup-failed"),
      leftovers: session.leftovers,
      details: { stop_reason: stopReason ?? null, transcript_file: transcript.path },
      warnings: denials > 0 ? [DENIED] : [],
    });
    // A failure of the cleanup shows in the outcome, and the stage's scope keeps the session for a retry.
    const close = (): Promise<AgentEnding> => session.close().then(ending, ending);
    if (!stage.keepsLeftovers || session.state !== "idle") return close();
    return { soFar: ending(), ending: session.decided.then(close) };
  };
}

async function takeTurn(
  session: Session,
  text: string,
  timeoutMs: number | undefined,
  stdout: CappedLog,
): Promise<TurnFacts> {
  const answer = new AnswerText();
  let hasWorked = false;
  try {
    const turn = session.prompt(text, { timeoutMs, settleMs: LAST_TURN_SETTLE_MS });
    for await (const update of turn) {
      hasWorked ||= WORK_UPDATES.includes(update.sessionUpdate);
      stdout.write(Buffer.from(answer.of(update)));
    }
    const { stopReason } = await turn.result;
    // If Reins was stopping the session, that is what ended the turn.
    const isItsOwnEnd = stopReason !== "end_turn" && session.state === "idle";
    const failure = {
      reason: "agent_stopped_early",
      message: `the agent's turn ended with ${stopReason}`,
    } as const;
    return { stopReason, failure: isItsOwnEnd ? failure : null };
  } catch (error) {
    // The code for a login is also JSON-RPC's for any error of a server, and an agent at work must not buy another try.
    return factsOfFailedTurn(error, !hasWorked && LOGIN_WORDS.test(messageOf(error)));
  } finally {
    stdout.write(Buffer.from(answer.endLine()));
  }
}

/** It was never given its task, so nothing is known of its skill. */
function factsOfFailedOpening(error: unknown): TurnFacts {
  const { infrastructureFault, failure } = factsOfFailedTurn(error, true);
  const cause = error instanceof AgentError ? error.outcome.cause : undefined;
  const wasStopped = !failure && (cause === "cancelled" || cause === "shutdown");
  if (infrastructureFault || wasStopped) return { infrastructureFault };
  return {
    infrastructureFault: {
      reason: "session_not_opened",
      message: failure?.message ?? (error as AgentError).reason,
    },
  };
}

function factsOfFailedTurn(error: unknown, couldNeedLogin: boolean): TurnFacts {
  if (error instanceof RefusalError) {
    const { message, needsLogin } = error;
    return needsLogin && couldNeedLogin
      ? { infrastructureFault: { reason: "agent_needs_login", message } }
      : { failure: { reason: "agent_failed", message } };
  }
  if (!(error instanceof AgentError)) throw error;
  // For a command, exit 0 would be success.
  const hasLeft = error.outcome.cause === "exit" && error.outcome.exitCode === 0;
  return error.isViolation || hasLeft ? { failure: { reason: "agent_protocol", message: error.reason } } : {};
}

/** A message stands exactly as it passed. Anything else that the agent printed is kept as text. */
function transcriptLine(from: string, line: string): string {
  const at = Date.now() / 1000;
  try {
    return `${stringify({ at, from, message: RawJson.parse(line).oneLine() })}\n`;
  } catch {
    return `${stringify({ at, from, text: line })}\n`;
  }
}
