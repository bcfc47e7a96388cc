import { setImmediate as nextTurn } from "node:timers/promises";
import type { TerminalExitStatus, TerminalOutputResponse } from "@agentclientprotocol/sdk";
import type { StopOptions, Stoppable } from "../scope/stoppable.js";
import type { OwnedTree } from "./runtime.js";
import { TextTail } from "./text-tail.js";

/** One command that an agent has asked the host to run. */
export class Terminal implements Stoppable {
  /** The root's observed exit, whatever its descendants do. */
  readonly exited: Promise<TerminalExitStatus>;
  readonly #output: TextTail;
  #exitStatus: TerminalExitStatus | undefined;
  #isEmpty = false;

  constructor(
    readonly tree: OwnedTree,
    outputBytesMax: number,
  ) {
    this.#output = new TextTail(outputBytesMax);
    this.#output.take(tree.stdout);
    this.#output.take(tree.stderr);
    this.exited = tree.exited.then(async ({ exitCode, signal }) => {
      // Background children may hold the pipes open, but what the root wrote is read by the next poll.
      await nextTurn();
      await nextTurn();
      this.#exitStatus = { exitCode, signal };
      return this.#exitStatus;
    });
    void tree.done.then(({ clean }) => {
      this.#isEmpty = clean;
    });
  }

  /** The command, or something that it started, may still be running. */
  get isLive(): boolean {
    return !this.#isEmpty;
  }

  output(): TerminalOutputResponse {
    const { text, isTruncated } = this.#output.read();
    return { output: text, truncated: isTruncated, exitStatus: this.#exitStatus };
  }

  async stop(options?: StopOptions): Promise<void> {
    await this.tree.stop(options);
    this.#isEmpty = true;
  }
}
