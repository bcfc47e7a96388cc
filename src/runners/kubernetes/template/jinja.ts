import { Environment } from "minijinja-js";
import { pythonDumps } from "../../../rollout/python-json.js";
import { RawJson } from "../../../rollout/raw-json.js";
import { pythonStr, withEscapes } from "./python-repr.js";
import { rewritten } from "./rewrite.js";
import type { TaskTexts } from "./task-texts.js";

// MiniJinja runs no code and reads no files, but it prints values in its own way and hands JavaScript a lossy
// copy of them. So the input goes in as a literal, which keeps `2.0` apart from `2`, and each value comes out
// through `tojson`, which is exact, to be printed here as Python would.

const FUEL = 2_000_000;

/** Renders a Job template as Python's Jinja2 does, with the variables and the filter of Agent Lightning. */
export function renderJinja(source: string, jobName: string, input: RawJson, texts: TaskTexts): string {
  const environment = new Environment();
  environment.enablePyCompat();
  environment.fuel = FUEL;
  addFilters(environment, inInputOrder(input), texts);
  const strings: string[] = [];
  const template = `{% set input = ${literalOf(input, strings)} %}${rewritten(source)}`;
  try {
    const text = environment.renderNamedStr("template", template, { job_name: jobName, __strings: strings });
    environment.free();
    return text;
  } catch (error) {
    if (!isExhaustion(error)) environment.free();
    throw error;
  }
}

/** Whether memory or the stack ran out, after which the WebAssembly instance cannot be used again. */
export const isExhaustion = (error: unknown): boolean =>
  error instanceof RangeError || (error instanceof Error && error.name === "RuntimeError");

function addFilters(environment: Environment, read: (json: string) => RawJson, texts: TaskTexts): void {
  const yamlEscape = (text: string): string => texts.quoted(text, withEscapes(JSON.stringify(text)));
  const filters = {
    __print: (json: string) => pythonStr(read(json), texts.shield),
    __string: (json: string) => pythonStr(read(json)),
    __yaml_escape: (json: string) => yamlEscape(pythonStr(read(json))),
    __tojson(json: string) {
      const value = new RawJson(json);
      return texts.quoted(value.asText(), withEscapes(pythonDumps(value), /[^ -~]|[<>&']/g));
    },
    // Reached only by name, as in `map("yaml_escape")`.
    yaml_escape: (value: unknown) =>
      yamlEscape(typeof value === "bigint" ? String(value) : pythonStr(RawJson.of(value ?? null))),
  };
  for (const [name, filter] of Object.entries(filters)) environment.addFilter(name, filter);
}

function literalOf(value: RawJson, strings: string[]): string {
  const string = (text: string): string => `__strings[${strings.push(text) - 1}]`;
  switch (value.kind) {
    case "object":
      return `{ ${Array.from(value.members(), ([key, member]) => `${string(key)}: ${literalOf(member, strings)}`).join(", ")} }`;
    case "array":
      return `[${value
        .elements()
        .map((element) => literalOf(element, strings))
        .join(", ")}]`;
    case "string":
      return string(value.asText());
    case "number":
      // What MiniJinja has no number for still prints as it should.
      return /^-?\d{38}|N|I/.test(pythonDumps(value)) ? string(pythonStr(value)) : pythonDumps(value);
    default:
      return value.kind === "null" ? "none" : value.text;
  }
}

/** MiniJinja sorts keys. This reads its JSON, giving an object the order that its keys have in the input. */
function inInputOrder(input: RawJson): (json: string) => RawJson {
  const orders = new Map<string, string[]>();
  const signatureOf = (keys: string[]): string => JSON.stringify(keys.toSorted());
  const learn = (value: RawJson): void => {
    const members = value.members();
    if (members.size > 1) orders.set(signatureOf([...members.keys()]), [...members.keys()]);
    for (const child of [...members.values(), ...value.elements()]) learn(child);
  };
  const reorder = (value: RawJson | undefined): unknown => {
    if (value?.kind !== "object") return value?.kind === "array" ? value.elements().map(reorder) : value;
    if (orders.size === 0) learn(input);
    const members = value.members();
    const keys = orders.get(signatureOf([...members.keys()])) ?? [...members.keys()];
    return new Map(keys.map((key) => [key, reorder(members.get(key))]));
  };
  return (json) => RawJson.of(reorder(new RawJson(json)));
}
