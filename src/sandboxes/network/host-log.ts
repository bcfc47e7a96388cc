import type { HostFacts, HostResult } from "../../recipe/sandbox-settings.js";

/** For each stage and result. An agent can make up names without end. */
const HOSTS_MAX = 50;

/** The hosts that a rollout's sandboxes tried to reach, by stage. */
export class HostLog {
  readonly #stages = new Map<string, Record<HostResult, string[]>>();
  /** With its port, or an agent could send its check to a closed port of a host that the check needs. */
  readonly #missedByCheck = new Set<string>();

  add(stage: string, result: HostResult, host: string, port?: number): void {
    if (stage === "check" && result !== "reached" && this.#missedByCheck.size < HOSTS_MAX)
      this.#missedByCheck.add(port === undefined ? host : `${host}:${port}`);
    const results = this.#stages.get(stage) ?? { reached: [], refused: [], unreached: [] };
    this.#stages.set(stage, results);
    if (results[result].length < HOSTS_MAX && !results[result].includes(host)) results[result].push(host);
  }

  /** In any stage. */
  all(result: HostResult): string[] {
    return [...new Set(Array.from(this.#stages.values(), (results) => results[result]).flat())];
  }

  get facts(): HostFacts {
    return structuredClone({
      reached_hosts: this.#stages.get("agent")?.reached ?? [],
      refused_hosts: this.all("refused"),
      hosts_by_stage: Object.fromEntries(this.#stages),
      ...(this.#missedByCheck.size > 0 && { missed_by_check: [...this.#missedByCheck].sort() }),
    });
  }
}
