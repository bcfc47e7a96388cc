import { setTimeout as sleep } from "node:timers/promises";
import type { Chance } from "./chance.js";
import type { Model } from "./model.js";
import type { Network } from "./network.js";
import { type Daemon, KeeperKiller } from "./processes.js";

export const LEASE_MS = 4000;
/** Longer than an impatient agent waits. */
const OUTAGE_MS_MAX = 3500;

export interface Targets {
  gateway: Daemon;
  controllers: readonly Daemon[];
  network: Network;
  model: Model;
}

/** Breaks things at random, and keeps count. */
export class Faults {
  readonly counts = new Map<string, number>();
  /** By a controller's pid, what was done to it. */
  readonly suffered = new Map<number, Set<string>>();

  constructor(
    private readonly targets: Targets,
    private readonly chance: Chance,
  ) {}

  /**
   * Each target has a loop of its own, so faults overlap. They are paced by rollouts ended, not by time, so
   * a slow machine gets as many and still gets through. Everything is running again when this resolves.
   */
  async inflictUntil(isOver: () => boolean, ended: () => number): Promise<void> {
    const { gateway, controllers, network, model } = this.targets;
    const repeat = async (meanGap: number, inflict: () => Promise<void>): Promise<void> => {
      while (!isOver()) {
        const due = ended() + this.chance.between(1, 2 * meanGap);
        while (!isOver() && ended() < due) await sleep(50);
        await sleep(this.chance.between(0, 100));
        if (!isOver()) await inflict();
      }
    };
    await Promise.all([
      repeat(150, () =>
        this.chance.between(0, 1) === 0
          ? this.#restart(gateway, "gateway killed", "SIGKILL", 300)
          : this.#outage("gateway frozen", (isAway) => gateway.freeze(isAway)),
      ),
      repeat(200, () => this.#outage("network silent", (isAway) => network.silence(isAway))),
      repeat(200, () =>
        this.#outage("model restarted", (isAway) => (isAway ? model.close() : model.listen())),
      ),
      repeat(60, () => this.#disrupt(network)),
      ...controllers.flatMap((controller) => {
        const killer = new KeeperKiller(controller);
        return [
          repeat(400, () => this.#harm(controller)),
          repeat(60, async () => {
            if (killer.killKeeper((pids) => this.chance.pick(pids))) this.#note("keeper killed", controller);
          }),
          repeat(150, async () => {
            if (killer.killServer()) this.#note("fork server killed", controller);
          }),
        ];
      }),
    ]);
  }

  async #harm(controller: Daemon): Promise<void> {
    const { chance } = this;
    const harm = chance.pick(["kill", "kill", "kill", "terminate", "freeze"]);
    // Some stay away for longer than the lease.
    if (harm === "kill")
      return this.#restart(controller, "controller killed", "SIGKILL", chance.pick([0, 0, 2 * LEASE_MS]));
    if (harm === "terminate") return this.#restart(controller, "controller terminated", "SIGTERM", 0);
    this.#note("controller frozen", controller);
    controller.freeze(true);
    await sleep(chance.between(0, 2 * LEASE_MS));
    controller.freeze(false);
  }

  async #restart(
    daemon: Daemon,
    fault: string,
    signal: "SIGKILL" | "SIGTERM",
    awayMsMax: number,
  ): Promise<void> {
    this.#note(fault, daemon);
    await daemon.end(signal);
    await sleep(this.chance.between(0, awayMsMax));
    daemon.start();
  }

  async #outage(fault: string, setAway: (isAway: boolean) => unknown): Promise<void> {
    this.#note(fault);
    // A controller that cannot renew its leases loses its rollouts.
    if (fault === "network silent") for (const each of this.targets.controllers) this.#suffer(fault, each);
    await setAway(true);
    await sleep(this.chance.between(0, OUTAGE_MS_MAX));
    await setAway(false);
  }

  async #disrupt(network: Network): Promise<void> {
    if (this.chance.between(0, 1) === 0) {
      this.#note("connections cut");
      return network.cut();
    }
    this.#note("answers lost");
    network.loseAnswers(true);
    await sleep(this.chance.between(10, 300));
    network.loseAnswers(false);
  }

  #note(fault: string, daemon?: Daemon): void {
    this.counts.set(fault, (this.counts.get(fault) ?? 0) + 1);
    if (daemon) this.#suffer(fault, daemon);
  }

  #suffer(fault: string, { pid }: Daemon): void {
    if (pid) this.suffered.set(pid, new Set(this.suffered.get(pid)).add(fault));
  }
}
