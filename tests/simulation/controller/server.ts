import { stringify } from "../../../src/json/raw-json.js";
import { NO_CALLS } from "../../../src/scoring/calls.js";
import { reportOf } from "../../../src/scoring/report.js";

const NOT_FOUND = [404];

/** A model of the gateway's queue or, without `isReins`, of Agent Lightning's. */
export class Server {
  readonly rollouts = new Map();
  isUp = true;
  /** Its rollouts are then a run's, which can be stopped, and repeats one that has no score. */
  isRun = false;
  #isStopped = false;
  #incarnations = 0;
  #waiting = new Set();

  constructor(world, isReins) {
    Object.assign(this, { world, isReins });
  }

  create(id) {
    const incarnation = String(this.#incarnations++);
    this.rollouts.set(id, { id, incarnation, state: "queuing", token: null, error: null, rewards: [] });
    this.#changed();
  }

  delete(id) {
    if (this.rollouts.delete(id)) this.#revoke(id);
  }

  cancel(id) {
    const rollout = this.rollouts.get(id);
    if (rollout?.state === "running" && this.isReins) rollout.isCancelling = true;
    else if (isUnfinished(rollout)) Object.assign(rollout, { state: "failed", error: "cancelled" });
    this.#revoke(id);
  }

  stopRun(resumeAfterMs) {
    this.#isStopped = true;
    this.world.record("run-stopped");
    this.#changed();
    this.world.after(resumeAfterMs, () => {
      this.#isStopped = false;
      this.#changed();
    });
  }

  /** It keeps what it acknowledged, drops its connections, and renews every lease when it is back. */
  restart(downMs) {
    this.isUp = false;
    this.#changed();
    this.world.after(downMs, () => {
      this.isUp = true;
      for (const rollout of this.rollouts.values()) if (rollout.leaseMs) this.#renew(rollout);
    });
  }

  /** Calls back with a status and JSON text, or with nothing if the connection breaks. */
  handle(method, path, { body, query }, reply) {
    const answer = (status, value) => reply(status, stringify(value ?? null));
    if (!this.isUp) return reply();
    if (path === "/api/reins/sync") return this.#sync(body, answer, reply);
    if (path === "/api/rollouts") return answer(200, this.#queued(query.limit).map(documentOf));
    const [, id, action = ""] = /rollouts\/([^/]+)(.*)/.exec(path);
    const rollout = this.rollouts.get(id);
    answer(...this.#routes[method + action](rollout, body));
    if (method !== "GET") this.#changed();
  }

  #routes = {
    GET: (rollout) => (rollout ? [200, { rollout: documentOf(rollout) }] : NOT_FOUND),
    "GET/claim": (rollout) => (rollout ? [200, { state: rollout.state, token: rollout.token }] : NOT_FOUND),
    "GET/events": (rollout) => (rollout ? [200, rollout.rewards.map((data) => ({ data }))] : NOT_FOUND),
    "POST/attempt/0/events": (rollout, { data }) =>
      rollout?.rewards.push(data) ? [200, { data }] : NOT_FOUND,
    PATCH: (rollout, { status: { state, k8s_job_name, error_message } }) => {
      if (!rollout) return NOT_FOUND;
      if (rollout.state !== (state === "running" ? "queuing" : "running")) return [409];
      if (state === "running") Object.assign(rollout, { state, token: k8s_job_name });
      else this.#accept(rollout, state, error_message);
      return [200, documentOf(rollout)];
    },
    "POST/claim": (rollout, { token, lease_ms }) => {
      if (rollout?.state === "queuing")
        Object.assign(rollout, { state: "running", token, leaseMs: lease_ms });
      if (rollout?.state !== "running" || rollout.token !== token) return [200, { result: "taken" }];
      this.#renew(rollout);
      return [200, { result: "claimed", rollout: documentOf(rollout), inherited_claimed_at: null }];
    },
    "POST/report": (rollout, { token, report }) => {
      const isHeld = rollout?.state === "running" && rollout.token === token;
      const { state, error, fault } = reportOf(report, NO_CALLS);
      if (isHeld) this.#accept(rollout, state, error);
      if (isHeld && fault === "infrastructure") this.#repeat(rollout);
      return [200, { result: isHeld ? "accepted" : "finished" }];
    },
  };

  #sync({ wanted, held, wait_ms }, answer, breakOff) {
    const holds = ({ rollout_id, token }) => {
      const rollout = this.rollouts.get(rollout_id);
      return rollout?.state === "running" && rollout.token === token ? rollout : undefined;
    };
    for (const rollout of held.map(holds)) if (rollout) this.#renew(rollout);
    const isCancelled = (claim) => holds(claim)?.isCancelling ?? !holds(claim);
    const look = (isLate) => {
      const offers = this.#queued(this.#isStopped ? 0 : wanted).map(({ id }) => id);
      const revoked = held
        .filter((claim) => !claim.is_stopping && (isCancelled(claim) || this.#isStopped))
        .map((claim) => ({
          rollout_id: claim.rollout_id,
          reason: isCancelled(claim) ? "cancelled" : "stopped",
        }));
      if (this.isUp && !isLate && offers.length + revoked.length === 0) return;
      this.#waiting.delete(look);
      cancel();
      if (this.isUp) answer(200, { offers, revoked });
      else breakOff();
    };
    const cancel = this.world.after(wait_ms, () => look(true));
    this.#waiting.add(look);
    look(false);
  }

  #renew(rollout) {
    rollout.cancelExpiry?.();
    rollout.cancelExpiry = this.world.after(rollout.leaseMs, () => {
      if (!this.isUp || rollout.state !== "running" || this.rollouts.get(rollout.id) !== rollout) return;
      Object.assign(rollout, { state: "failed", error: "lost" });
      this.world.record("expired", { id: rollout.id, token: rollout.token });
      this.#revoke(rollout.id);
      this.#repeat(rollout);
    });
  }

  #repeat({ id, isCancelling }) {
    if (!this.isRun || isCancelling || id.includes("-again") || this.rollouts.has(`${id}-again`)) return;
    this.world.record("repeated", { id });
    this.create(`${id}-again`);
  }

  #accept(rollout, state, error) {
    Object.assign(rollout, { state, error });
    this.world.record("accepted", {
      id: rollout.id,
      token: rollout.token.replace("reins-claim-", ""),
      state,
      error,
    });
  }

  #revoke(id) {
    this.world.record("revoked", { id });
    this.#changed();
  }

  #queued = (limit) => [...this.rollouts.values()].filter(({ state }) => state === "queuing").slice(0, limit);

  #changed() {
    for (const look of [...this.#waiting]) look(false);
  }
}

export const isUnfinished = (rollout) => rollout?.state === "queuing" || rollout?.state === "running";

const documentOf = ({ id, incarnation, state, token }) => ({
  rollout_id: id,
  input: incarnation,
  status: { state, k8s_job_name: token },
});
