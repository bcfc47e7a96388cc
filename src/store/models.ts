import type { Model, Pause } from "../schemas/model.js";
import type { Database } from "./database.js";

/** The model servers that a trainer has registered, and whether it has paused calls to them. */
export class Models {
  /** Asked for at every call. Only the one gateway that holds the queue changes them. */
  readonly #serving = new Map<string, readonly Model[]>();
  #unnumberedVersion: number | undefined;

  constructor(private readonly database: Database) {}

  register({ model, endpoint, version }: Model): void {
    this.#serving.clear();
    this.#unnumberedVersion = undefined;
    this.database.run("INSERT OR REPLACE INTO models VALUES (?, ?, ?)", model, endpoint, version);
    if (version !== 0) this.database.run("UPDATE gateway SET has_versions = 1");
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

  forgetAll(): void {
    this.#serving.clear();
    this.database.run("DELETE FROM models");
  }

  /** As a new trainer expects: no servers, no pause, and the policy at version 0. */
  startAfresh(): void {
    this.forgetAll();
    this.setPause(null);
    this.database.run("UPDATE gateway SET resumes = 0, has_versions = 0");
  }

  pause(): Pause | null {
    return JSON.parse(
      this.database.get<{ pause: string | null }>("SELECT pause FROM gateway")?.pause ?? "null",
    );
  }

  setPause(pause: Pause | null): void {
    this.#unnumberedVersion = undefined;
    this.database.run(
      "UPDATE gateway SET resumes = resumes + (pause IS NOT NULL AND @pause IS NULL), pause = @pause",
      { pause: pause && JSON.stringify(pause) },
    );
  }

  /** Agent Lightning's trainer leaves every version at 0, but it pauses the proxy for each update. */
  policyVersion({ version }: Model): number {
    if (version !== 0) return version;
    const sql = "SELECT iif(has_versions, 0, resumes) AS version FROM gateway";
    this.#unnumberedVersion ??= this.database.get<{ version: number }>(sql)?.version ?? 0;
    return this.#unnumberedVersion;
  }
}
