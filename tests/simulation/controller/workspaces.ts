import { InfrastructureError } from "../../../src/scoring/infrastructure-error.js";
import { spawn, spawnShell } from "./keeper.js";
import { current, never } from "./world.js";

export class HostWorkspace {
  open() {}
  reopen() {}
  close() {
    return false;
  }
  freshPath() {}
  async remove() {}
  isVacated = async () => false;
  sandbox = this;
  enter = async ({ inherited, added }) => ({
    spawn: (...request) => this.start(spawn, request),
    spawnShell: (...request) => this.start(spawnShell, request),
    env: { ...inherited, ...added },
    startIn() {},
    readReward: async () => ({ reward: 0.5 }),
  });

  start(how, request) {
    return how(...request);
  }
}

/** Slow to open, as when its image is pulled. It may fail to open, or to close. */
export class IsolatedWorkspace extends HostWorkspace {
  static exists = () => false;
  #isOpen = false;
  #trees = [];

  constructor(token, { owner }) {
    super();
    Object.assign(this, { token, owner });
  }

  async open({ signal }) {
    const { world } = current;
    await this.#take(world.pick(5, 5, 2500), signal);
    if (world.fault(0.1)) throw new InfrastructureError("sandbox_failed", "no sandbox could be made");
    this.#isOpen = true;
    world.record("sandbox-opened", { token: this.token, process: this.owner.name });
  }

  async start(how, request) {
    if (!this.#isOpen && request[0] === "teardown") throw new Error("there is no sandbox");
    if (!this.#isOpen) current.world.record("spawned-outside", { token: this.token });
    const tree = await how(...request);
    this.#trees.push(tree);
    return tree;
  }

  async close() {
    if (!this.#isOpen) return true;
    const { world } = current;
    await this.#take(world.between(1, 300));
    // A process that will not die keeps its whole sandbox alive.
    const isOccupied = this.#trees.some((tree) => this.owner.trees.has(tree));
    if (isOccupied || world.fault(0.1)) throw new Error("its sandbox is still there");
    this.#isOpen = false;
    world.record("sandbox-closed", { token: this.token });
    return true;
  }

  async #take(delayMs, signal) {
    signal?.throwIfAborted();
    await new Promise((resolve, reject) => {
      current.world.after(delayMs, resolve);
      signal?.addEventListener("abort", () => reject(signal.reason));
    });
    if (!this.owner.step()) await never();
  }
}
