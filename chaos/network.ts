import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";

/** A relay in front of the gateway, through which connections can be cut, fall silent, or have their answers lost. */
export class Network {
  /** Of the gateway. */
  targetPort = 0;
  readonly #sockets = new Set<Socket>();
  readonly #server = createServer((client) => this.#relay(client));
  #isLosingAnswers = false;
  #isSilent = false;

  async listen(): Promise<string> {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    return `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  cut(): void {
    for (const socket of this.#sockets) socket.destroy();
  }

  /** While true, requests take effect and their callers never learn of it. */
  loseAnswers(isLosing: boolean): void {
    this.#isLosingAnswers = isLosing;
  }

  /** While true, nothing gets through and nothing is refused, as when packets are dropped. */
  silence(isSilent: boolean): void {
    this.#isSilent = isSilent;
    for (const socket of this.#sockets) socket[isSilent ? "pause" : "resume"]();
  }

  close(): void {
    this.#server.close();
    this.cut();
  }

  #relay(client: Socket): void {
    const gateway = connect(this.targetPort, "127.0.0.1");
    for (const [socket, other] of [
      [client, gateway],
      [gateway, client],
    ] as const) {
      this.#sockets.add(socket.setNoDelay());
      socket
        .on("error", () => {})
        .on("close", () => {
          this.#sockets.delete(socket);
          other.destroy();
        });
    }
    client.on("data", (chunk) => gateway.write(chunk)).on("end", () => gateway.end());
    gateway.on("data", (chunk) => (this.#isLosingAnswers ? gateway.destroy() : client.write(chunk)));
    if (this.#isSilent) client.pause();
  }
}
