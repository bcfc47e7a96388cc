import { execFileSync } from "node:child_process";
import { appendFileSync, mkdirSync, openSync } from "node:fs";
import { Socket } from "node:net";
import { join } from "node:path";
import { createInterface } from "node:readline";

/** What agents say of themselves. They write to a named pipe, which works from a sandbox's read-only mount too. */
export class Records {
  readonly byRollout = new Map<string, string[]>();
  readonly folder: string;
  readonly pipe: string;
  readonly #reader: Socket;

  constructor(parent: string) {
    this.folder = join(parent, "pipe");
    this.pipe = join(this.folder, "records");
    mkdirSync(this.folder);
    execFileSync("mkfifo", [this.pipe]);
    this.#reader = new Socket({ fd: openSync(this.pipe, "r+"), writable: false });
    createInterface({ input: this.#reader }).on("line", (line) => {
      appendFileSync(join(parent, "records"), `${line}\n`);
      const [id = "", ...words] = line.split(" ");
      this.byRollout.set(id, [...(this.byRollout.get(id) ?? []), words.join(" ")]);
    });
  }

  /** An agent's processes carry its id with the letters left out, since `sleep` takes only numbers. */
  idWithDigits(digits: string): string {
    if (this.byRollout.has(digits)) return digits;
    return [...this.byRollout.keys()].find((id) => id.replace(/\D/g, "") === digits) ?? digits;
  }

  close(): void {
    this.#reader.destroy();
  }
}
