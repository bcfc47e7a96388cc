import { Connection, GatewayError } from "../../../src/client/connection.js";
import { RawJson } from "../../../src/json/raw-json.js";
import { never } from "./world.js";

const TIMEOUT_MS = 30_000;

/** Loses, delays and repeats requests and replies. A reply that is late is also stale. */
export class Network {
  /** The paths of the exchanges that are under way. */
  readonly #paths = [];

  constructor(world, server, faultRate) {
    Object.assign(this, { world, server, faultRate });
  }

  isQuietAbout = (id) => !this.#paths.some((path) => path.includes(`/${id}`));

  connect(host) {
    const raw = (method, path, options = {}) =>
      host.step() ? this.#exchange(host, method, path, options) : never();
    return Object.assign(Object.create(Connection.prototype), { raw });
  }

  #exchange(host, method, path, options) {
    const { world } = this;
    const { signal, waitMs = 0 } = options;
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const settle = (how, value) => {
        cancelTimeout();
        signal?.removeEventListener("abort", onAbort);
        if (host.isAlive) how(value);
      };
      const onAbort = () => settle(reject, signal.reason);
      const onReply = (status, text) =>
        status < 300
          ? settle(resolve, new RawJson(text))
          : settle(reject, new GatewayError("failed", status ?? null));
      const cancelTimeout = world.after(TIMEOUT_MS + waitMs, onReply);
      signal?.addEventListener("abort", onAbort);

      const send = (deliver) =>
        this.#travel(path, deliver, () =>
          this.server.handle(method, path, options, (...reply) =>
            this.#travel(path, deliver, () => deliver(...reply)),
          ),
        );
      send(onReply);
      if (world.fault(this.faultRate)) send(() => {});
    });
  }

  /** A message that is lost breaks its connection, or leaves it silent. */
  #travel(path, onBreak, arrive) {
    const { world, faultRate } = this;
    const delayMs = world.fault(faultRate) ? world.between(100, 8000) : world.between(0, 6);
    const isLost = world.fault(faultRate);
    this.#paths.push(path);
    world.after(delayMs, () => {
      this.#paths.splice(this.#paths.indexOf(path), 1);
      if (!isLost) arrive();
      else if (world.chance(0.8)) onBreak();
    });
  }
}
