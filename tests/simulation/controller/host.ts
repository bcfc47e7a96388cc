import { PollingQueue } from "../../../src/agent-lightning/polling-queue.js";
import { errorMessageOf } from "../../../src/agent-lightning/wording.js";
import { commandAgent } from "../../../src/agents/command-agent.js";
import { Controller } from "../../../src/controller/controller.js";
import { PushingQueue } from "../../../src/controller/remote/pushing-queue.js";
import { shutDownController } from "../../../src/controller/shut-down.js";
import { localRunner } from "../../../src/rollout/runner.js";
import { NO_CALLS } from "../../../src/scoring/calls.js";
import { reportOf } from "../../../src/scoring/report.js";
import { never } from "./world.js";

/** One controller process, of real parts, which can die before or after any of its effects. */
export class Host {
  isAlive = true;
  isShuttingDown = false;
  readonly trees = new Set();
  #lastWriteAtMs = 0;

  /** `state` is its ledger's, and outlives it. */
  constructor(world, network, { name, disk, state, slots, scripts, isSandboxed, crashRate, onGone }) {
    Object.assign(this, { world, name, disk, state, crashRate, onGone });
    const options = {
      connection: network.connect(this),
      controller: { id: name },
      lease: { lease_ms: 9000, on_expiry: "lose" },
      pollMs: 1500,
      observer: {},
    };
    const plan = ({ rollout: { input } }) => {
      const view = { task: input, env: { INCARNATION: input.asText() } };
      const limits = { timeoutMs: world.chance(0.1) ? 30_000 : 1500, graceMs: 500 };
      const { check, ...around } = scripts ?? {};
      return {
        ...around,
        steps: [{ agent: { run: commandAgent(["agent"]), view, limits }, check }],
        scriptView: view,
        sandbox: isSandboxed ? { owner: this } : undefined,
      };
    };
    const logs = {
      emptyFile: "",
      discardEarlier() {},
      prepare: () => "",
      sizesOf: () => [],
      keep: async () => {},
    };
    let tokens = 0;
    world.record("started", { process: name, slots });
    this.begin = () => {
      this.queue = network.server.isReins ? new PushingQueue(options) : new PollingQueue(options);
      this.controller = new Controller({
        queue: this.queue,
        ledger: this.#ledger(),
        runner: localRunner({ plan, env: { PROCESS: name }, logs }),
        slots,
        newToken: () => `${name}.${tokens++}`,
      });
      void this.controller.halted.then((error) => {
        if (!this.isAlive) return;
        world.record("halted", { process: name, error: String(error) });
        this.shutDown();
      });
    };
  }

  /** Called at each effect. False if the process is dead, perhaps as of now. */
  step() {
    if (this.isAlive && this.world.fault(this.crashRate)) this.crash();
    return this.isAlive;
  }

  crash() {
    if (!this.isAlive) return;
    this.isAlive = false;
    this.world.record("gone", { process: this.name });
    for (const tree of [...this.trees]) tree.orphan();
    this.onGone();
  }

  shutDown() {
    if (!this.isAlive || this.isShuttingDown) return;
    this.isShuttingDown = true;
    const { world } = this;
    const skip = new AbortController();
    if (world.chance(0.3)) world.after(world.between(0, 600), () => skip.abort());
    world.record("shutdown", { process: this.name });
    const finish = (isClean) => () => {
      if (this.isAlive) world.record("shut-down", { process: this.name, isClean });
      this.crash();
    };
    shutDownController(this.controller, skip.signal).then(finish(true), finish(false));
  }

  #ledger() {
    const { world, state } = this;
    const update = (token, changes) =>
      state.entries.has(token) && Object.assign(state.entries.get(token), changes);
    const write = (change) => (ticket, value) => this.#commit(() => change(ticket, value));
    return {
      recover: write(() => structuredClone([...state.entries.values()])),
      intend: write(({ id, token }) => state.entries.set(token, { id, token, phase: "intended" })),
      markLaunch: write(({ id, token }, launchedAtMs) => {
        update(token, { phase: "launched", launchedAtMs, cause: null });
        const isFirst = !state.launches.has(id);
        state.launches.add(id);
        world.record("marked", { id, token, process: this.name, disk: this.disk });
        return isFirst;
      }),
      saveCause: write(({ token }, cause) => {
        update(token, { cause });
        world.record("cause-saved", { token, cause });
      }),
      saveReport: (ticket, report) => {
        const reached = reportOf(report, NO_CALLS);
        // Agent Lightning's server is told the error in its own words.
        if (this.queue instanceof PollingQueue) reached.error = errorMessageOf(reached);
        if (this.isAlive) world.record("concluded", { ...ticket, process: this.name, report: reached });
        return write(() => {
          update(ticket.token, { phase: "ended", report });
          world.record("saved", ticket);
        })();
      },
      settle: write(({ token }) => state.entries.delete(token)),
    };
  }

  /** Writes commit in order, a moment later. A crash drops those that are pending. */
  #commit(change) {
    const { world } = this;
    if (!this.step()) return never();
    const delayMs = world.fault(0.05) ? world.between(10, 400) : world.between(0, 2);
    this.#lastWriteAtMs = Math.max(this.#lastWriteAtMs, world.nowMs + delayMs);
    return new Promise((resolve, reject) => {
      world.after(this.#lastWriteAtMs - world.nowMs, () => {
        if (!this.isAlive) return;
        if (world.fault(this.crashRate / 2)) {
          world.record("disk-full", { process: this.name });
          return reject(new Error("disk full"));
        }
        const result = change();
        if (this.step()) resolve(result);
      });
    });
  }
}
