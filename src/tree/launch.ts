import { type Channel, LATE_MS } from "./channel.js";
import { KeeperError, type SpawnStep } from "./errors.js";
import { HANDSHAKE_MS } from "./keeper.js";
import { unmeasuredOutcome } from "./outcome.js";
import { encodeRequest, type KeeperEvent } from "./protocol.js";
import { type Start, startFailure } from "./start-request.js";
import { closePipe, type PipeEnd, STREAM_NAMES } from "./stdio.js";
import { Tree } from "./tree.js";

/** Its keeper died before it had read the request, so another may be asked. */
export class UnheardError extends KeeperError {}

/** The exchange that ends with a running root, or with nothing running. */
export function launch(channel: Channel, start: Start, request: Buffer): Promise<Tree> {
  return new Promise((resolve, reject) => {
    const { ownership } = channel.link.keeper;
    const pipes: (PipeEnd | undefined)[] = [...channel.link.pipes];
    const fail = (error: Error): void => {
      channel.close();
      for (const pipe of pipes.splice(0)) closePipe(pipe);
      reject(error);
    };

    const attach = (event: KeeperEvent & { type: "pipe" }): void => {
      const { stream } = event;
      try {
        pipes[stream] = channel.openPipe(event);
      } catch (error) {
        const { code = "EIO" } = error as NodeJS.ErrnoException;
        fail(startFailure(start, STREAM_NAMES[stream] as SpawnStep, code));
      }
      if (stream === start.stdio.lastIndexOf("pipe")) channel.send(encodeRequest("attached"));
    };

    let wasAnswered = false;
    const onEvent = (event: KeeperEvent): boolean => {
      wasAnswered = true;
      switch (event.type) {
        case "pipe":
          if (pipes[event.stream]) return false;
          attach(event);
          return true;
        case "failed":
          fail(startFailure(start, event.step, event.code));
          return true;
        case "started": {
          cancelDeadline();
          // The tree takes the channel over at once: its next events may be in this same read.
          resolve(new Tree({ channel, pipes, start, pid: event.pid, sharesTerminal: event.sharesTerminal }));
          return true;
        }
        default:
          return false;
      }
    };

    const onLoss = (reason: string, isSwept: boolean): void => {
      const isUnheard = !wasAnswered && channel.hasUnreadRequest;
      const isClean = isSwept || isUnheard;
      const aftermath = isClean ? "Nothing is left running." : "Cleanup was not confirmed.";
      const message = `${JSON.stringify(start.command)} was given up, because ${reason}. ${aftermath}`;
      const outcome = { ...unmeasuredOutcome(isUnheard ? "spawn-failed" : "lost", isClean), ownership };
      fail(new (isUnheard ? UnheardError : KeeperError)(message, { outcome }));
    };

    channel.listener = { onEvent, onLoss };
    const cancelDeadline = channel.expect("the start", HANDSHAKE_MS - LATE_MS);
    channel.send(request);
  });
}
