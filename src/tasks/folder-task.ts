// What a format of task folders gives Reins. The table of formats is in folders.ts.
import type { EquipmentCheck } from "../agents/equipment.js";
import type { RawJson } from "../json/raw-json.js";
import type { Recipe } from "../recipe/recipe.js";
import type { Plan } from "../rollout/plan.js";
import type { Blueprint } from "../sandboxes/blueprint.js";
import type { Image } from "../sandboxes/engine.js";
import type { TaskImages } from "../sandboxes/images/task-images.js";
import type { Environment } from "../sandboxes/variables.js";

export interface FolderFormat {
  /** An error's message says what is wrong with the task, as in "it needs a GPU". */
  readTask(folder: string, recipe: Recipe, means?: Means): Promise<FolderTask>;
}

export interface FolderTask {
  /** What the run, the agent and the row know of the task. It must have the folder's `name`. */
  input: RawJson;
  /** What the task's digest is made of. */
  files: [name: string, path: string][];
  /** Throws if the task cannot be run with these. */
  requireRunnable?(means: Means): void;
  /** `plain` is the plan that the recipe gives a plain task. */
  compile(plain: Plan, settings: CompileSettings): Plan;
}

/** What a recipe has to run a task with. */
export interface Means {
  /** What scripts inherit. */
  inherited: Environment;
  hasJudge: boolean;
  /** Its engine can ask for them. */
  hasGpus?: boolean;
  cannotTake: EquipmentCheck;
}

export interface CompileSettings {
  recipe: Recipe;
  blueprint: Blueprint;
  images: TaskImages;
  /** The one that `--image` names for this task. */
  givenImage(signal?: AbortSignal): Promise<Image | undefined>;
  /** The same on an engine where sudo works, if one can be had. */
  withSudo(): Promise<CompileSettings | undefined>;
  /** What scripts inherit. */
  inherited: Environment;
}
