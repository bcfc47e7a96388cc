import { RawJson } from "../json/raw-json.js";
import { lackOf, shown } from "../matching/matches.js";
import { bracedIn, fieldOf, isOnePlaceholder, isPlainName, mappedField } from "./placeholders.js";
import { SCRIPT_NAMES, type TaskNeeds } from "./recipe.js";

const FIELDS_SHOWN_MAX = 12;

/** The task as the agent may see it. A field is a name or a path, as in a placeholder. */
export function withoutFields(task: RawJson, fields: readonly string[] = []): RawJson {
  return fields.reduce((rest, field) => without(without(rest, [field]), field.split(".")), task);
}

function without(value: RawJson, [step = "", ...deeper]: readonly string[]): RawJson {
  const child = value.get(step);
  if (!child) return value;
  const rest = deeper.length > 0 ? without(child, deeper) : undefined;
  if (value.kind === "object") return value.with({ [step]: rest });
  // The other elements keep their places.
  return RawJson.of(value.elements().map((element, at) => (String(at) === step ? (rest ?? null) : element)));
}

/** Says what keeps a recipe from running a task, as the rest of a sentence that begins with the task's place. */
export function objectionOf(recipe: TaskNeeds): (task: RawJson) => string | undefined {
  const {
    command = [],
    prompt = "",
    system = "",
    env = {},
    hide = [],
    image = "",
    expect,
    match = "exact",
  } = recipe;
  const forAgent = [prompt, system, ...command].flatMap(bracedIn);
  const braced = [...forAgent, ...SCRIPT_NAMES.flatMap((name) => bracedIn(recipe[name] ?? ""))];
  const needed = [...braced.filter(isPlainName), ...bracedIn(image)];
  const users = new Map(needed.map((field) => [field, `{{${field}}}`]));
  for (const [name, source] of Object.entries(env)) {
    const field = mappedField(source);
    if (field !== undefined) users.set(field, `--env ${name}`);
  }
  if (expect !== undefined) users.set(expect, "--expect");
  /** Names that may be another program's, and whether an earlier task has lacked each. */
  const doubtful = new Map(braced.filter((name) => !users.has(name)).map((name) => [name, false]));
  return (task) => {
    for (const [name, wasLacking] of doubtful) {
      if (!fieldOf(task, name) && !isMisspelled(name, task)) doubtful.set(name, true);
      else if (wasLacking && fieldOf(task, name))
        return `has the field "${name}" for {{${name}}}, but an earlier task does not`;
      else users.set(name, `{{${name}}}`);
    }
    for (const [field, user] of users) {
      if (!fieldOf(task, field)) return `has no field "${field}", which ${user} needs${fieldsOf(task)}`;
    }
    const expected = expect === undefined ? undefined : fieldOf(task, expect);
    const lack = expected && lackOf(match, expected);
    if (lack) return `has ${shown(expected.asText())} in "${expect}", where --match ${match} needs ${lack}`;
    const literal = Object.entries(env).find(([, source]) => isOnePlaceholder(source, task));
    if (literal) return `has a field that --env ${literal[0]} names in braces. Use ${literal[0]}=input.FIELD`;
    if (hide.length === 0 || forAgent.length === 0) return undefined;
    const visible = withoutFields(task, hide);
    const leaked = forAgent.find((field) => users.has(field) && !fieldOf(visible, field));
    const hider = leaked === expect ? "--expect" : "--hide";
    return leaked && `would show the agent "${leaked}" through {{${leaked}}}, although ${hider} hides it`;
  };
}

/** As `price($)` is for the column `Price ($)`. */
function isMisspelled(name: string, task: RawJson): boolean {
  const simplified = (text: string): string => text.toLowerCase().replace(/\s/g, "");
  return [...task.members().keys()].some((field) => simplified(field) === simplified(name));
}

export function fieldsOf(task: RawJson): string {
  const names = [...task.members().keys()];
  if (names.length === 0) return "";
  const listed = names.slice(0, FIELDS_SHOWN_MAX).map((name) => JSON.stringify(name.slice(0, 60)));
  return ` (it has ${listed.join(", ")}${names.length > listed.length ? " and more" : ""})`;
}

/** A field, and the text that it must have. */
export type Condition = readonly [field: string, value: string];

/** Undefined unless the text is `FIELD=VALUE`. */
export function conditionIn(text: string): Condition | undefined {
  const [, field, value = ""] = /^([^=]+)=(.*)$/s.exec(text) ?? [];
  return field === undefined ? undefined : [field, value];
}

/** Every field must match. A field that is named twice may have either value. */
export function meets(
  conditions: readonly Condition[],
  read: (field: string) => RawJson | undefined,
): boolean {
  const matches = ([field, wanted]: Condition): boolean => {
    const value = read(field);
    if (value?.kind === "boolean") return value.text === wanted.toLowerCase();
    // `1` finds `1.0`, but a long id is never rounded to find its neighbour.
    const isSameNumber =
      value?.kind === "number" && value.text.length < 16 && Number(value.text) === Number(wanted || "x");
    return isSameNumber || value?.asText() === wanted;
  };
  return conditions.every(([field]) => conditions.some((other) => other[0] === field && matches(other)));
}
