import type { RecipeReference } from "../recipe/description.js";
import type { Assignment, OfferedRecipe } from "../schemas/run.js";
import { GATEWAY_RUN } from "../store/rows.js";
import type { Run } from "../store/runs.js";
import type { Store } from "../store/store.js";
import { recipeSpecOf, serves } from "./recipes.js";
import { rulesOver, withoutKeys } from "./start.js";
import { stopOf } from "./stopping.js";

/** Keeps a controller's recipe, and gives it to the runs that were waiting for its name. Only inside a write. */
export function takeRecipe(store: Store, recipe: OfferedRecipe): void {
  store.controllers.keepRecipe({ ...recipe, defaults: withoutKeys(recipe.defaults) });
  giveToWaitingRuns(store, recipe);
}

export function isWaitingFor({ name, digest }: RecipeReference, { recipe }: Run): boolean {
  return (
    recipe.name === name && (recipe.digest ?? digest) === digest && Object.keys(recipe.settings).length === 0
  );
}

/** Only inside a write. */
export function giveToWaitingRuns(store: Store, recipe: OfferedRecipe): void {
  for (const run of store.runs.all()) {
    if (!isWaitingFor(recipe, run)) continue;
    const rules = rulesOver(withoutKeys(recipe.defaults), run.rules);
    const { samples, train } = run.rules;
    store.runs.setSpec(run.id, { ...run, recipe: recipeSpecOf(recipe), rules: { ...rules, samples, train } });
    if ((rules.samples ?? 1) === run.samples && Boolean(rules.train) === Boolean(train)) continue;
    const message = `it was queued before its recipe, which sets samples or train, was known. Start it again`;
    store.runs.stop(run.id, { reason: "cannot_start", message });
  }
}

export const canServe = (recipes: readonly RecipeReference[], run: Run | undefined): boolean =>
  run !== undefined && (run.id === GATEWAY_RUN || recipes.some((recipe) => serves(recipe, run)));

/** The oldest rollouts of a run that may be launched now. */
export const launchable = (store: Store, run: Run, limit: number): string[] =>
  stopOf(store, run) ? [] : store.rollouts.ids(["queuing"], limit, run.id);

/** `defaultModel` is the one that a run without its own would reach through this gateway, if any. */
export function assignmentOf({ recipe, rules }: Run, defaultModel?: string): Assignment {
  return {
    recipe: { name: recipe.name ?? "", digest: recipe.digest ?? "" },
    model: rules.model?.name ?? defaultModel ?? null,
    model_context: rules.model?.context ?? rules.model?.listed_context,
    judge: rules.judge?.name ?? null,
    trial: rules.trial,
  };
}
