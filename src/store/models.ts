import type { Model, Pause } from "../schemas/model.js";
import type { Database } from "./database.js";

/** The model servers that a trainer has registered, and whether it has paused calls to them. */
export class Models {
  /** Asked for at every call. Only the one gateway that holds the queue changes them. */
  readonly #serving = new Map<string, readonly Model[]>();
  #unnumberedVersion: number | undefined;
  #isUpdating: boolean | undefined;
  /** The endpoints that have been given their next version since the pause began. */
  readonly #renumbered = new Set<string>();

  constructor(private readonly database: Database) {}

  register({ model, endpoint, version }: Model): void {
    this.#serving.clear();
    this.#unnumberedVersion = undefined;
    this.database.run("INSERT OR REPLACE INTO models VALUES (?, ?, ?)", model, endpoint, version);
    if (version === 0) return;
    this.database.run("UPDATE gateway SET has_versions = 1");
    if (this.pause()) this.#renumbered.add(endpoint);
  }

  /** Sorted by endpoint. */
  serving(model: string): readonly Model[] {
    const sql = "SELECT * FROM models WHERE model = ? ORDER BY endpoint";
    const servers = this.#serving.get(model) ?? this.database.all<Model>(sql, model);
    this.#serving.set(model, servers);
    return servers;
  }

  all(): Model[] {
    return this.database.all("SELECT * FROM models");
  }

  /** Those that match, which by default are all. Returns their number. */
  forget({ model, endpoint }: Partial<Model> = {}): number {
    this.#serving.clear();
    const sql = "DELETE FROM models WHERE model = ifnull(?, model) AND endpoint = ifnull(?, endpoint)";
    return this.database.run(sql, model ?? null, endpoint ?? null).changes;
  }

  /** As a new trainer expects: no servers, no pause, and the policy at version 0. */
  startAfresh(): void {
    this.forget();
    this.setPause(null);
    this.database.run("UPDATE gateway SET resumes = 0, has_versions = 0");
  }

  pause(): Pause | null {
    return JSON.parse(
      this.database.get<{ pause: string | null }>("SELECT pause FROM gateway")?.pause ?? "null",
    );
  }

  /** Returns the pause that now holds. One that does not drain stays so until the resume. */
  setPause(asked: Pause | null): Pause | null {
    const pause = asked && this.pause()?.drain === false ? { ...asked, drain: false } : asked;
    [this.#unnumberedVersion, this.#isUpdating] = [undefined, undefined];
    if (!pause) this.#renumbered.clear();
    this.database.run(
      "UPDATE gateway SET resumes = resumes + (pause IS NOT NULL AND @pause IS NULL), pause = @pause",
      { pause: pause && JSON.stringify(pause) },
    );
    return pause;
  }

  /** Agent Lightning's trainer leaves every version at 0, but it pauses the proxy for each update. */
  policyVersion({ version }: Pick<Model, "version">): number {
    if (version !== 0) return version;
    const sql = "SELECT iif(has_versions, 0, resumes) AS version FROM gateway";
    this.#unnumberedVersion ??= this.database.get<{ version: number }>(sql)?.version ?? 0;
    return this.#unnumberedVersion;
  }

  /** The version that new calls to this model, or to any, get. Of replicas that differ, the highest. */
  currentVersion(model: string | undefined): number {
    const versions = (model === undefined ? this.all() : this.serving(model)).map(({ version }) => version);
    return this.policyVersion({ version: Math.max(0, ...versions) });
  }

  /** The latest weights that this server may have by now. During an update, those are the next ones. */
  latestVersion(server: Model): number {
    const now = this.serving(server.model).find(({ endpoint }) => endpoint === server.endpoint) ?? server;
    this.#isUpdating ??= this.pause()?.drain === false;
    return this.policyVersion(now) + Number(this.#isUpdating && !this.#renumbered.has(server.endpoint));
  }
}
