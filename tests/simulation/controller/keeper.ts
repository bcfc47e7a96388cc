import { deferred } from "../../../src/scope/deferred.js";
import { CleanupError, SpawnError } from "../../../src/tree/errors.js";
import { unmeasuredOutcome } from "../../../src/tree/outcome.js";
import { current, never } from "./world.js";

const STUCK_AFTER_MS = 2000;

/** Stands in for `spawn`. The program's name is its role: agent, setup, check or teardown. */
export async function spawn(role, _args, options) {
  const { world, hosts } = current;
  const owner = hosts.get(options.env.PROCESS);
  if (!owner.step()) return never();
  await new Promise((resolve) => world.after(world.between(0, 2), resolve));
  if (!owner.isAlive) return never();
  if (world.fault(0.03)) throw new SpawnError(role, "process", "EAGAIN", "no process could be made");
  const tree = new SimulatedTree(world, owner, role, options);
  return owner.step() ? tree : never();
}

export const spawnShell = (script, options) => spawn(script, [], options);

/** A tree as its keeper tells of it. What really becomes of it goes to the trace. */
class SimulatedTree {
  leftovers = [];
  #exited = deferred();
  #decided = deferred();
  #done = deferred();
  #empty = deferred();
  exited = this.#exited.promise;
  decided = this.#decided.promise;
  done = this.#done.promise;
  #cause;
  #exit = { exitCode: null, signal: null };
  #isEmpty = false;

  constructor(world, owner, role, { env, timeoutMs, graceMs, keepDescendants }) {
    Object.assign(this, { world, owner, graceMs });
    this.facts = {
      tree: world.trace.length,
      role,
      process: owner.name,
      disk: owner.disk,
      id: env.REINS_ROLLOUT_ID,
    };
    this.isStubborn = world.chance(0.3);
    this.killableAtMs = world.fault(0.06) ? world.nowMs + world.pick(4000, 20_000, 50_000) : 0;
    world.record("spawned", { ...this.facts, incarnation: env.INCARNATION });
    owner.trees.add(this);

    const lifeMs =
      role === "agent"
        ? world.pick(0, 5, 300, timeoutMs - 1, timeoutMs, timeoutMs + 1, 9e9)
        : world.pick(0, 200);
    const exit = world.pick(...Array(4).fill([0, null]), [1, null], [null, "SIGKILL"]);
    world.after(lifeMs, () => {
      if (!this.#observe(...exit)) return;
      this.#decide(exit[1] ? "signal" : "exit");
      if (keepDescendants) return;
      if (world.chance(0.3)) this.#end(graceMs);
      else this.#becomeEmpty();
    });
    world.after(timeoutMs, () => {
      if (this.#cause) return;
      this.#decide("timeout");
      this.#end(graceMs);
    });
  }

  async stop({ force, cause = "cancelled" } = {}) {
    if (!this.owner.isAlive) return never();
    if (!this.#isEmpty) this.world.record("signalled", { ...this.facts, cause });
    this.#decide(cause);
    const graceMs = force ? 0 : this.graceMs;
    this.#end(graceMs);
    const stuck = deferred();
    const cancel = this.world.after(graceMs + STUCK_AFTER_MS, () =>
      stuck.reject(new CleanupError(1, "it will not die", this.#outcome(), true)),
    );
    return Promise.race([this.#empty.promise, stuck.promise]).finally(cancel);
  }

  /** Its keeper has seen the owner go. */
  orphan() {
    this.#decide("lost");
    this.#end(0);
  }

  #decide(cause) {
    if (this.#cause) return;
    this.#cause = cause;
    this.world.record("decided", { ...this.facts, cause });
    this.#tell(this.#decided, cause);
  }

  #observe(exitCode, signal) {
    if (this.#exit.exitCode !== null || this.#exit.signal !== null) return false;
    this.#exit = { exitCode, signal };
    this.world.record("exited", { ...this.facts, exitCode, signal });
    this.#tell(this.#exited, this.#exit);
    return true;
  }

  #end(graceMs) {
    const { world } = this;
    const isKilled = this.isStubborn || graceMs === 0;
    world.after(Math.max(isKilled ? graceMs : 1, this.killableAtMs - world.nowMs), () => {
      // One that goes when asked exits 0, which must not pass for a success.
      this.#observe(...(isKilled ? [null, "SIGKILL"] : [0, null]));
      this.#becomeEmpty();
    });
    world.after(graceMs + STUCK_AFTER_MS, () => this.#isEmpty || this.#tell(this.#done, this.#outcome()));
  }

  #becomeEmpty() {
    if (this.#isEmpty) return;
    this.#isEmpty = true;
    this.owner.trees.delete(this);
    this.world.record("empty", this.facts);
    for (const promise of [this.#empty, this.#done]) this.#tell(promise, this.#outcome());
  }

  #outcome() {
    return { ...unmeasuredOutcome(this.#cause, this.#isEmpty), ...this.#exit };
  }

  #tell({ resolve }, value) {
    if (this.owner.isAlive) resolve(value);
  }
}
