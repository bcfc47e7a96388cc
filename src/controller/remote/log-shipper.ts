import { rm } from "node:fs/promises";
import type { ClaimsClient } from "../../client/claims-client.js";
import type { LogPart } from "../../schemas/claim.js";
import { LOG_NAMES, type LogName } from "../../schemas/logs.js";
import { logPath, readLogBytes } from "../../store/logs.js";
import type { Ticket } from "../ports.js";

const SHIP_EVERY_MS = 1000;
const BYTES_AT_ONCE = 1024 * 1024;

/** Copies the logs of one rollout of a run to its gateway as they grow, so that they can be read from anywhere. */
export class LogShipper {
  readonly #sent = new Map<LogName, number>();
  readonly #timer: NodeJS.Timeout;
  #shipping: Promise<unknown> | undefined;

  constructor(
    private readonly client: ClaimsClient,
    private readonly stateFolder: string,
    private readonly ticket: Ticket,
  ) {
    this.#timer = setInterval(() => {
      // What fails is sent with the report, which is retried.
      this.#shipping ??= this.#shipAllBut(0)
        .catch(() => {})
        .finally(() => {
          this.#shipping = undefined;
        });
    }, SHIP_EVERY_MS).unref();
  }

  /** Sends all but the last parts, which go with the report. It may be called again. */
  async finish(): Promise<LogPart[]> {
    this.stop();
    await this.#shipping;
    return this.#shipAllBut(BYTES_AT_ONCE - 1);
  }

  /** Once the report is acknowledged. */
  dropPacked(): Promise<void> {
    return rm(logPath(this.stateFolder, this.ticket.id, "packed"), { force: true });
  }

  stop(): void {
    clearInterval(this.#timer);
  }

  async #shipAllBut(bytesKept: number): Promise<LogPart[]> {
    const { id, token } = this.ticket;
    for (;;) {
      const parts = LOG_NAMES.map((name) => {
        const offset = this.#sent.get(name) ?? 0;
        return { name, offset, bytes: readLogBytes(this.stateFolder, id, name, offset, BYTES_AT_ONCE) };
      }).filter(({ bytes }) => bytes.length > 0);
      const logs = parts.map(({ name, offset, bytes }) => ({
        name,
        offset,
        base64: bytes.toString("base64"),
      }));
      if (parts.every(({ bytes }) => bytes.length <= bytesKept)) return logs;
      await this.client.appendLogs(id, token, logs);
      for (const { name, offset, bytes } of parts) this.#sent.set(name, offset + bytes.length);
      if (bytesKept === 0 && parts.every(({ bytes }) => bytes.length < BYTES_AT_ONCE)) return [];
    }
  }
}
