// A gateway gives a run only to controllers whose recipe has the run's digest, so a digest must outlast an upgrade.
import { expect, test } from "vitest";
import { describeRecipe } from "../../src/app/recipes/scripts.js";
import { digestOf } from "../../src/recipe/description.js";
import { sandboxSettingsOf } from "../../src/recipe/sandbox-settings.js";

const FILES = new Map(Object.entries({ "b.py": "x", "a.py": "y" }));
const EVERY_OPTION = {
  ...{ command: ["a", "b"], acp: true, prompt: "p", permissions: "allow", agent_class: "m:C", python: "py" },
  ...{ preload: ["x"], job_template: "d/j.yaml", namespace: "n", job_ttl: 5, max_jobs_per_minute: 3 },
  ...{ agent_url: "http://x", env: { B: "input.b", A: "literal" }, hide: ["b", "a", "b"] },
  ...{ timeout: 1500, grace: 7000, memory: 5, max_processes: 4, setup: "s", check: "c", teardown: "t" },
  ...{ setup_timeout: 1, check_timeout: 20, teardown_timeout: 2, check_memory: 9, reward_key: "k" },
  ...{ keep_leftovers: true, save_work: true, keep: "all", engine: "podman", image: "i", mount: ["m"] },
  ...{ hide_path: ["h"], network: "any", cpus: 2, disk: 7, pass_env: ["E"] },
  ...{ oracle: true, solution: "so", task_folders: "/t" },
};

test.each([
  ["e433f1f9d8fa519b", { command: ["a"] }],
  ["817ab72eb476d2c1", EVERY_OPTION],
  ["a589e29272b0bf85", { ...EVERY_OPTION, check_faults: "infrastructure" }],
])("a recipe still has the digest %s, which the release of format 2 gave it", (digest, recipe) => {
  const profile = recipe.acp && { env: {} };
  expect(digestOf(describeRecipe(recipe, FILES, profile, sandboxSettingsOf(recipe)))).toBe(digest);
});
