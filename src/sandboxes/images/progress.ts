import { appendFileSync, mkdirSync, rmSync } from "node:fs";
import { dirname } from "node:path";
import { attempt } from "../../scope/attempt.js";
import { formatBytes } from "../../wording/figures.js";
import type { Tally } from "./job.js";

const STILL_WORKING_MS = 15_000;

export const downloadInWords = ({ downloadedBytes, wantedBytes }: Omit<Tally, "addedBytes">): string =>
  wantedBytes > 0 ? `, ${formatBytes(downloadedBytes)} of ${formatBytes(wantedBytes)}` : "";

/** Tells people how the fetching of one image is going, and keeps what its tools print. */
export class Progress {
  readonly tally: Tally = { downloadedBytes: 0, wantedBytes: 0, addedBytes: 0 };
  hasLog = false;
  readonly #timer: NodeJS.Timeout;
  #step = "waiting for its turn";

  constructor(
    private readonly name: string,
    private readonly log: string,
    private readonly onProgress: (message: string) => void = () => {},
  ) {
    const startedAt = Date.now();
    this.#timer = setInterval(() => {
      const seconds = Math.round((Date.now() - startedAt) / 1000);
      onProgress(`Image ${name}: ${this.#step} (${seconds} s${downloadInWords(this.tally)})`);
    }, STILL_WORKING_MS);
  }

  readonly tell = (step: string): void => {
    this.#step = step;
    this.onProgress(`Image ${this.name}: ${step}`);
  };

  readonly onOutput = (chunk: Buffer): void =>
    attempt(() => {
      if (!this.hasLog) {
        mkdirSync(dirname(this.log), { recursive: true });
        rmSync(this.log, { force: true });
        this.onProgress(`Image ${this.name}: its log is ${this.log}`);
      }
      this.hasLog = true;
      appendFileSync(this.log, chunk);
    });

  end(): void {
    clearInterval(this.#timer);
  }
}
