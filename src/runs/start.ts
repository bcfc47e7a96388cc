import { basename } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { BadInputError } from "../errors/bad-input.js";
import { differenceInWords, differencesBetween } from "../recipe/description.js";
import { AGENT_KEYS } from "../recipe/recipe.js";
import { decisiveRules, type Rules } from "../recipe/rules.js";
import { type OfferedRecipe, QUEUE_NAME, type RunRequest } from "../schemas/run.js";
import type { Run, RunSpec } from "../store/runs.js";
import type { Store } from "../store/store.js";
import { runNamed } from "./names.js";
import { chooseRecipe, recipeSpecOf } from "./recipes.js";
import { requireRoom } from "./tasks.js";

/**
 * Finds the run that a request means, or creates it. With `own`, this process runs that recipe itself, and
 * holds the run until its store closes. Only inside a write, so that two processes cannot both create it.
 */
export function openRun(
  store: Store,
  request: RunRequest,
  own?: OfferedRecipe,
): { run: Run; isNew: boolean } {
  const earlier = earlierRun(store, request, own);
  const recipe = own ?? chooseRecipe(store, request, earlier);
  const spec = specOf(store, request, recipe, own !== undefined);
  if (spec.rules.step !== undefined && spec.rules.job === undefined)
    throw new BadInputError("A step needs the name of its job.");
  if (earlier) refuseDifferences(earlier, spec, request);
  const total = (request.source?.count ?? 0) * (spec.rules.samples ?? 1);
  requireRoom(total);
  const run = earlier ?? store.runs.create(request.name ?? freeName(store, request), spec, total, !own);
  if (own && !store.runs.hold(run.id))
    throw new BadInputError(`The run "${run.name}" is going on in another process.`);
  if (earlier && request.resume) {
    store.runs.setSpec(run.id, { ...spec, recipe: recipe ? spec.recipe : earlier.recipe });
    store.runs.reopen(run.id);
  }
  return { run: store.runs.get(run.id) ?? run, isNew: !earlier };
}

function specOf(
  store: Store,
  request: RunRequest,
  offered: OfferedRecipe | undefined,
  isOwn: boolean,
): RunSpec {
  const { name: _name, recipe: name, digest, resume: _resume, source, regrades, ...given } = request;
  const unknown = { name, digest: digest ?? null, settings: {}, files: {} };
  return {
    recipe: { ...(offered ? recipeSpecOf(offered) : unknown), ...(isOwn && { name: null }) },
    rules: withoutKeys(rulesOver(offered?.defaults ?? {}, given)),
    source: source ? { file: source.file, digest: source.digest } : null,
    regrades: regrades === undefined ? null : runNamed(store, regrades).id,
  };
}

/** A model is merged member by member, so that a run can change its temperature alone. */
export function rulesOver(defaults: Rules, given: Rules): Rules {
  const defined: Rules = JSON.parse(JSON.stringify(given));
  return {
    ...defaults,
    ...defined,
    model: defined.model ? { ...defaults.model, ...defined.model } : defaults.model,
  };
}

export function withoutKeys({ model, judge, ...rest }: Rules): Rules {
  return {
    ...rest,
    model: model && { ...model, key: undefined },
    judge: judge && { ...judge, key: undefined },
  };
}

function earlierRun(store: Store, request: RunRequest, own: OfferedRecipe | undefined): Run | undefined {
  const { name, resume, source } = request;
  const regrades = request.regrades === undefined ? null : runNamed(store, request.regrades).id;
  if (name === QUEUE_NAME)
    throw new BadInputError(`"${name}" stands for the gateway's rollouts. Choose another --name.`);
  if (name !== undefined) {
    const named = store.runs.named(name);
    if (named && resume === false)
      throw new BadInputError(
        `A run called "${name}" exists. Continue it with --resume, or choose another --name.`,
      );
    if (named && named.is_served === (own !== undefined))
      throw new BadInputError(
        `The run "${name}" was started ${own ? "on a gateway: add --url" : "without a gateway"}.`,
      );
    if (named && named.regrades !== regrades) throw new BadInputError(howToContinue(store, named));
    return named;
  }
  if (!resume || !source) return undefined;
  const isSameAgent = ({ recipe, is_served }: Run): boolean =>
    own
      ? !is_served &&
        AGENT_KEYS.every((key) => isDeepStrictEqual(recipe.settings[key], own.description.settings[key]))
      : is_served && (regrades !== null || recipe.name === request.recipe);
  const isSameTasks = (run: Run): boolean =>
    run.source?.file === source.file || run.source?.digest === source.digest;
  return store.runs
    .all()
    .find(
      (run) =>
        run.regrades === regrades &&
        run.rules.trial === request.trial &&
        isSameTasks(run) &&
        isSameAgent(run),
    );
}

/** A regrade has its first run's agent in its description, but must never launch it. */
function howToContinue(store: Store, { name, regrades }: Run): string {
  if (regrades === null)
    return `The run "${name}" is no regrade. Continue it with \`reins run --resume\`, or choose another --name.`;
  const first = store.runs.get(regrades)?.name ?? "RUN";
  return `The run "${name}" regrades "${first}". Continue it with \`reins regrade ${first} --name ${name} --resume\` and the same check.`;
}

function refuseDifferences(run: Run, now: RunSpec, request: RunRequest): void {
  const [isKnown, isMigrated] = [now.recipe.digest !== null && request.resume, run.recipe.digest === null];
  const comparable = ({ recipe, rules, regrades }: RunSpec) => ({
    settings: {
      // Each process that regrades gives its recipe a name of its own.
      recipe: (regrades === null && recipe.name) || undefined,
      ...(isKnown && !(isMigrated && run.is_served) && recipe.settings),
      ...decisiveRules(rules),
    },
    files: isKnown ? recipe.files : {},
  });
  const differences = differencesBetween(comparable(run), comparable(now))
    // A file that was not there at first is one that the run writes, or was never read by an earlier release.
    .filter(({ isFile, before }) => !isFile || before !== undefined);
  const words = differences.map(differenceInWords);
  if (now.source && run.source && run.source.digest !== now.source.digest)
    words.unshift("the tasks have changed");
  if (words.length === 0) return;
  if (!request.resume)
    throw new BadInputError(`A run called "${run.name}" exists, and differs: ${words.join("; ")}.`);
  const isAboutScoring = differences.some(({ name, isFile }) => isFile || /^(check|reward|judge)/.test(name));
  throw new BadInputError(
    `Cannot resume the run "${run.name}": ${words.join("; ")}. Change that back, or start a new run without --resume.` +
      (isAboutScoring && run.regrades === null
        ? " If only the check has changed, `reins regrade` scores what is finished again, with no agent."
        : ""),
  );
}

function freeName(store: Store, { source, recipe, regrades, job }: RunRequest): string {
  const file = source?.file === "-" ? "stdin" : basename(source?.file ?? recipe).replace(/(?<=.)\..*/s, "");
  // It will be typed into a shell.
  const words = (regrades === undefined ? (job ?? file) : `${regrades} regraded`).match(
    /[\p{L}\p{M}\p{N}_]+/gu,
  );
  const stem = words?.join("-").slice(0, 80).toWellFormed() ?? "run";
  const isTaken = (number: number): boolean =>
    store.runs.named(`${stem}-${number}`) !== undefined || store.runs.wasPruned(`${stem}-${number}`);
  // By halves, since a trainer may have started thousands.
  let [taken, free] = [0, 1];
  while (isTaken(free)) [taken, free] = [free, 2 * free];
  while (free - taken > 1) {
    const middle = (taken + free) >> 1;
    if (isTaken(middle)) taken = middle;
    else free = middle;
  }
  return `${stem}-${free}`;
}
