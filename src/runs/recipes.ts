// Which of its controllers' recipes a gateway's run gets, and what to say when none fits.
import { NotFoundError } from "../errors/bad-input.js";
import { differenceInWords, differencesBetween, type RecipeReference } from "../recipe/description.js";
import type { TaskNeeds } from "../recipe/recipe.js";
import type { OfferedRecipe, RunRequest } from "../schemas/run.js";
import { GATEWAY_RUN } from "../store/rows.js";
import type { Run, RunSpec } from "../store/runs.js";
import type { Store } from "../store/store.js";
import { SILENT_AFTER_SECONDS } from "../wording/run.js";

export const recipesOnOffer = (store: Store): OfferedRecipe[] =>
  store.controllers.recipesOffered(SILENT_AFTER_SECONDS);

export const recipeSpecOf = ({ name, digest, description }: OfferedRecipe): RunSpec["recipe"] => ({
  name,
  digest,
  ...description,
});

export const serves = ({ name, digest }: RecipeReference, { recipe }: Run): boolean =>
  name === recipe.name && digest === recipe.digest;

function namesOf(recipes: readonly RecipeReference[]): string {
  const names = [...new Set(recipes.map(({ name }) => name))].sort();
  return names.length > 0
    ? `The recipes that exist: ${names.join(", ")}.`
    : "No controller with a recipe is connected.";
}

/** Undefined while no controller has any recipe: the run then waits for the first that has this one. */
export function chooseRecipe(
  store: Store,
  { recipe, digest }: RunRequest,
  earlier: Run | undefined,
): OfferedRecipe | undefined {
  const offered = recipesOnOffer(store);
  const fitting = offered.filter((each) => each.name === recipe && each.digest === (digest ?? each.digest));
  const chosen = fitting.find((each) => earlier && serves(each, earlier)) ?? fitting[0];
  if (chosen) return chosen;
  if (earlier) return store.controllers.recipe({ name: recipe, digest: earlier.recipe.digest ?? "" });
  if (offered.length === 0 || offered.some(({ name }) => name === recipe)) return undefined;
  throw new NotFoundError(`No controller has a recipe called "${recipe}". ${namesOf(offered)}`);
}

/** Null if some controller serves the run. */
export function whyWaiting(store: Store, run: Run): string | null {
  const offered = recipesOnOffer(store);
  if (run.id === GATEWAY_RUN || offered.some((recipe) => serves(recipe, run))) return null;
  const other = offered.find(({ name }) => name === run.recipe.name);
  return other
    ? `No controller has the recipe "${other.name}" as this run has it: ${howItDiffers(run, other)}. ${namesOf(offered)}`
    : `No controller has a recipe called "${run.recipe.name}". ${namesOf(offered)}`;
}

export function howItDiffers({ recipe }: Run, { description, digest }: OfferedRecipe): string {
  const isDescribed = Object.keys(recipe.settings).length > 0;
  const differences = isDescribed ? differencesBetween(recipe, description).map(differenceInWords) : [];
  return [`its digest is ${digest}, not ${recipe.digest}`, ...differences].join("; ");
}

/** What is kept from a rollout's agent: by its run's recipe, or else by the one that its controller gives it. */
export function hiddenFieldsOf(store: Store, id: string): readonly string[] {
  const run = store.rollouts.head(id)?.run ?? GATEWAY_RUN;
  if (run !== GATEWAY_RUN) return (store.runs.get(run)?.recipe.settings as TaskNeeds | undefined)?.hide ?? [];
  const agent = store.rollouts.get(id)?.config.local?.agent_class;
  return store.controllers
    .recipesOfHolder(id)
    .filter(({ name }) => name === (agent || name))
    .flatMap(
      (recipe) =>
        (store.controllers.recipe(recipe)?.description.settings as TaskNeeds | undefined)?.hide ?? [],
    );
}
