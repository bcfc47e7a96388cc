import { Environment } from "minijinja-js";
import { pythonDumps } from "../../../json/python-json.js";
import { RawJson } from "../../../json/raw-json.js";
import { messageOf } from "../../../scope/message.js";
import { inInputOrder, literalOf, orderTablesOf } from "./input.js";
import { percentFormat } from "./python-format.js";
import { PYTHON_FILTERS, PYTHON_METHODS, type PythonFunction } from "./python-functions.js";
import { pythonStr, withEscapes } from "./python-repr.js";
import { rewritten } from "./rewrite.js";
import type { TaskTexts } from "./task-texts.js";

// MiniJinja runs no code and reads no files, but it prints values in its own way and hands JavaScript a lossy
// copy of them. So the input goes in as a literal, and each value comes out through `tojson`, which is exact, to be
// printed here as Python would.

const FUEL = 2_000_000;

const FUNCTIONS: [string, PythonFunction][] = [
  ["percent", (text, args) => percentFormat(text.asText(), args)],
  ...Object.entries(PYTHON_FILTERS),
  ...Object.entries(PYTHON_METHODS).map(([name, method]): [string, PythonFunction] => [
    `str_${name}`,
    method,
  ]),
];

/** Rollouts come in thousands with one template. */
let latest = { source: "", code: "" };

/** Renders a Job template as Python's Jinja2 does, with the variables and the filter of Agent Lightning. */
export function renderJinja(source: string, jobName: string, input: RawJson, texts: TaskTexts): string {
  if (source !== latest.source) latest = { source, code: rewritten(source) };
  const strings: string[] = [];
  const string = (text: string): string => `__strings[${strings.push(text) - 1}]`;
  const tables = /__keys|__items/.test(latest.code) ? orderTablesOf(input, string) : "";
  const template = `{% set input = ${literalOf(input, string)} %}${tables}${latest.code}`;

  const environment = new Environment();
  environment.enablePyCompat();
  environment.fuel = FUEL;
  let failure: Error | undefined;
  for (const [name, filter] of filtersOf(inInputOrder(input), texts)) {
    // An exception must not pass through WebAssembly, which would be unusable after it.
    environment.addFilter(name, (json: string) => {
      try {
        return filter(json);
      } catch (error) {
        failure ??= new Error(messageOf(error));
        return "";
      }
    });
  }
  let text = "";
  try {
    text = environment.renderNamedStr("template", template, { job_name: jobName, __strings: strings });
  } catch (error) {
    if (isExhaustion(error)) throw error;
    failure ??= error as Error;
  }
  environment.free();
  if (failure) throw failure;
  return text;
}

/** Whether memory or the stack ran out, after which the WebAssembly instance cannot be used again. */
export const isExhaustion = (error: unknown): boolean =>
  error instanceof RangeError || (error instanceof Error && error.name === "RuntimeError");

type Filter = [name: string, filter: (json: string) => string | number];

function filtersOf(read: (json: string) => RawJson, texts: TaskTexts): Filter[] {
  const yamlEscape = (text: string): string => texts.quoted(text, withEscapes(JSON.stringify(text)));
  const toJson = (value: RawJson): string =>
    texts.quoted(value.asText(), withEscapes(pythonDumps(value), /[^ -~]|[<>&']/g));
  const call = (python: PythonFunction, json: string): string | number => {
    const [receiver, args, named] = read(json).elements() as [RawJson, RawJson, RawJson];
    return python(receiver, args.elements(), named.members());
  };
  return [
    ["__print", (json) => pythonStr(read(json), texts.shield)],
    ["__string", (json) => pythonStr(read(json))],
    ["__yaml_escape", (json) => yamlEscape(pythonStr(read(json)))],
    ["__tojson", (json) => toJson(new RawJson(json))],
    // For a whole block, as in `{% filter yaml_escape %}`, which is text already.
    ["yaml_escape", yamlEscape],
    ...FUNCTIONS.map(([name, python]): Filter => [`__${name}`, (json) => call(python, json)]),
  ];
}
