import type { RecipeReference } from "../recipe/description.js";
import type { ControllerStatus } from "../schemas/claim.js";
import type { OfferedRecipe } from "../schemas/run.js";
import type { Database } from "./database.js";
import type { Seconds } from "./rows.js";

const FORGET_AFTER_SECONDS = 86_400;

/** The controllers that the gateway has heard from in the last day, and their recipes. */
export class Controllers {
  constructor(
    private readonly database: Database,
    private readonly now: Seconds,
  ) {}

  heardFrom({ id, host, runner, slots, running, recipes }: Omit<ControllerStatus, "last_contact">): void {
    const now = this.now();
    this.database.run(
      "INSERT OR REPLACE INTO controllers VALUES (?, ?, ?, ?, ?, ?, ?)",
      ...[id, host, runner, slots, running, now, JSON.stringify(recipes)],
    );
    this.database.run("DELETE FROM controllers WHERE last_contact < ?", now - FORGET_AFTER_SECONDS);
  }

  all(): ControllerStatus[] {
    return this.database
      .all<Omit<ControllerStatus, "recipes"> & { recipes: string }>(
        "SELECT * FROM controllers ORDER BY host, id",
      )
      .map((row) => ({ ...row, recipes: JSON.parse(row.recipes) }));
  }

  keepRecipe(recipe: OfferedRecipe): void {
    const sql = "INSERT OR REPLACE INTO recipes VALUES (?, ?, ?, ?)";
    this.database.run(sql, recipe.name, recipe.digest, JSON.stringify(recipe), this.now());
  }

  hasRecipe({ name, digest }: RecipeReference): boolean {
    return (
      this.database.get("SELECT 1 FROM recipes WHERE name = ? AND digest = ?", name, digest) !== undefined
    );
  }

  recipe({ name, digest }: RecipeReference): OfferedRecipe | undefined {
    const sql = "SELECT offer FROM recipes WHERE name = ? AND digest = ?";
    const row = this.database.get<{ offer: string }>(sql, name, digest);
    return row && JSON.parse(row.offer);
  }

  /** Those of the controllers heard from that lately, the one that was last loaded first. */
  recipesOffered(withinSeconds: number): OfferedRecipe[] {
    const sql = `SELECT offer FROM recipes WHERE loaded_at >= @since OR (name, digest) IN (
        SELECT value ->> 'name', value ->> 'digest' FROM controllers, json_each(controllers.recipes)
        WHERE last_contact >= @since
      ) ORDER BY loaded_at DESC`;
    return this.database
      .all<{ offer: string }>(sql, { since: this.now() - withinSeconds })
      .map(({ offer }) => JSON.parse(offer));
  }

  /** Those of the controller that claimed a rollout. */
  recipesOfHolder(rolloutId: string): RecipeReference[] {
    const sql = "SELECT recipes FROM controllers WHERE id = (SELECT controller FROM rollouts WHERE id = ?)";
    return JSON.parse(this.database.get<{ recipes: string }>(sql, rolloutId)?.recipes ?? "[]");
  }
}
