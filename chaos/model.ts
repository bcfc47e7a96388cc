import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";

const ANSWER = JSON.stringify({
  choices: [{ message: { role: "assistant", content: "42" }, finish_reason: "stop" }],
});
const THINKING_MS = 30;

/** A model that is always right, so that any 0 of an agent which asks it was caused by Reins. It can go away. */
export class Model {
  readonly #server = createServer((request, response) =>
    request.resume().on("end", () => setTimeout(() => response.end(ANSWER), THINKING_MS)),
  );
  #port = 0;

  /** At the same address each time. */
  async listen(): Promise<string> {
    await once(this.#server.listen(this.#port, "127.0.0.1"), "listening");
    this.#port = (this.#server.address() as AddressInfo).port;
    return `http://127.0.0.1:${this.#port}/v1`;
  }

  close(): void {
    this.#server.close().closeAllConnections();
  }
}
