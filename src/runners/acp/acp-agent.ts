import { AnswerText } from "../../acp/answer-text.js";
import { fromCallersFolder } from "../../acp/command.js";
import {
  AgentError,
  type PermissionPolicy,
  RefusalError,
  type Session,
  SessionHost,
} from "../../acp/index.js";
import { answerTimeoutWithin } from "../../acp/options.js";
import { RawJson, stringify } from "../../json/raw-json.js";
import { fillPlaceholders } from "../../rollout/placeholders.js";
import { unmeasuredOutcome } from "../../tree/outcome.js";
import type { Agent, AgentEnding } from "../local/agent.js";
import type { CappedLog } from "../local/capped-log.js";
import { applyProfile } from "./apply-profile.js";
import type { Profile } from "./profile.js";

const DENIED = "had a request for permission denied; --permissions allow grants them";

export interface AcpAgentOptions {
  command: readonly string[];
  /** May hold placeholders. */
  prompt: string;
  permissions: PermissionPolicy;
  profile?: Profile;
}

/** What the turn says of the rollout, where the outcome alone does not. */
type Verdict = Pick<AgentEnding, "error" | "isInfrastructureFault"> & { stopReason?: string };

/** An agent that is one turn of a fresh ACP session, in the rollout's work folder. */
export function acpAgent({ command, prompt, permissions, profile }: AcpAgentOptions): Agent {
  const anchored = fromCallersFolder(command);
  return async (stage) => {
    const text = fillPlaceholders(prompt, stage.task);
    const { timeoutMs, ...limits } = stage.limits;
    const [stderr, transcript] = [stage.log("stderr"), stage.log("transcript")];
    let denials = 0;
    const host = new SessionHost({ runtime: { spawn: stage.spawn, spawnShell: stage.spawnShell } });
    const { session, ready } = stage.scope.add(host).begin({
      ...limits,
      ...(profile ? applyProfile(profile, stage.env, stage.home) : { env: stage.env }),
      command: anchored.map((word) => fillPlaceholders(word, stage.task)),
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
    const { stopReason, ...verdict } = await ready.then(
      () => takeTurn(session, text, timeoutMs, stdout),
      (error: unknown) => verdictOn(error, { isInfrastructureFault: true }),
    );
    const ending = (): AgentEnding => ({
      ...verdict,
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
): Promise<Verdict> {
  const answer = new AnswerText();
  try {
    const turn = session.prompt(text, { timeoutMs });
    for await (const update of turn) stdout.write(Buffer.from(answer.of(update)));
    const { stopReason } = await turn.result;
    // If Reins was stopping the session, that is what ended the turn.
    const isItsOwnEnd = stopReason !== "end_turn" && session.state === "idle";
    return { stopReason, error: isItsOwnEnd ? `the agent's turn ended with ${stopReason}` : undefined };
  } catch (error) {
    return verdictOn(error, {});
  } finally {
    stdout.write(Buffer.from(answer.endLine()));
  }
}

/** `ifRefused` differs because a refusal during the handshake, such as of a login, tells nothing of the agent's skill. */
function verdictOn(error: unknown, ifRefused: Verdict): Verdict {
  if (error instanceof RefusalError) return { ...ifRefused, error: error.message };
  if (!(error instanceof AgentError)) throw error;
  if (error.isViolation) return { error: error.reason, isInfrastructureFault: false };
  // For a command, exit 0 would be success.
  return error.outcome.cause === "exit" && error.outcome.exitCode === 0 ? { error: error.reason } : {};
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
