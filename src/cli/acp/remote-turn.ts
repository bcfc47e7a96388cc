import type { RequestPermissionRequest } from "@agentclientprotocol/sdk";
import { unlessMissing } from "../../client/connection.js";
import type { SessionsClient } from "../../client/sessions-client.js";
import type { TurnLine } from "../../schemas/session.js";
import type { SessionUpdate } from "../../sessions/index.js";
import { unmeasuredOutcome } from "../../tree/outcome.js";
import { exitStatusOfFailedTurn } from "../exit-status.js";
import { watchInterruption } from "../interruption.js";
import { TurnConsole } from "./turn-console.js";

/** Takes a turn of a gateway's session, and returns the exit status. To hang up is to cancel the turn. */
export async function takeRemoteTurn(
  sessions: SessionsClient,
  id: string,
  text: string,
): Promise<number | undefined> {
  const output = new TurnConsole();
  const interruption = watchInterruption();
  const hangUp = new AbortController();
  void interruption.first.then(() => hangUp.abort());
  output.readerGone.addEventListener("abort", () => hangUp.abort());

  async function answer(question: string, request: unknown): Promise<void> {
    const decision = await output.decide("ask", request as RequestPermissionRequest, hangUp.signal);
    // The agent may have taken its question back.
    await unlessMissing(sessions.answer(id, question, decision));
  }

  try {
    for await (const line of sessions.prompt(id, text, hangUp.signal)) {
      if ("update" in line) await output.show(line.update as SessionUpdate);
      else if ("question" in line) answer(line.question, line.request).catch((error) => hangUp.abort(error));
      else if ("notice" in line) output.remark(line.notice);
      else return statusOf(line, output);
    }
    throw new Error("The gateway went away in the middle of the turn.");
  } catch (error) {
    if (interruption.exitStatus() === undefined && !output.readerGone.aborted) throw error;
    return interruption.exitStatus() ?? exitStatusOfFailedTurn();
  } finally {
    output.endAnswer();
    hangUp.abort();
  }
}

function statusOf(
  ending: Extract<TurnLine, { stop_reason: string } | { error: string }>,
  output: TurnConsole,
): number {
  if ("stop_reason" in ending) return output.conclude(ending.stop_reason);
  output.remark(ending.error);
  if (!ending.outcome) return exitStatusOfFailedTurn();
  const { cause, clean, exit_code: exitCode, signal } = ending.outcome;
  return exitStatusOfFailedTurn({ ...unmeasuredOutcome(cause, clean), exitCode, signal });
}
