import { type Rewrites, rewriteCode, STRING } from "./expression.js";
import { PYTHON_FILTERS, PYTHON_METHODS } from "./python-functions.js";

const TAG = new RegExp(
  [
    String.raw`\{#.*?#\}|\{%[-+]?\s*raw\s*[-+]?%\}.*?endraw\s*[-+]?%\}`,
    String.raw`(?<open>\{\{[-+]?)(?<expression>(?:${STRING}|\{(?:${STRING}|[^{}"'])*\}|[^"'])*?)(?<close>[-+]?\}\})`,
    String.raw`(?<head>\{%[-+]?\s*\w+)(?<statement>(?:${STRING}|[^"'])*?)(?<tail>[-+]?%\})`,
  ].join("|"),
  "gs",
);
/** Names for pieces of the template itself, whose text is meant as YAML. */
const FRAGMENT_NAME = /\{%[-+]?\s*(?:macro\s+(\w+)|set\s+(\w+)\s*[-+]?%\})/g;
/** Statements in which filters stand with no value before them, so that nothing can be put around it. */
const FILTERED_BLOCK = /^\{%[-+]?\s*(?:filter\b|set\s+\w+\s*\|)/;
const KEYWORD_ARGUMENT = /^\w+ = /;

const PRINTING_FILTERS = ["yaml_escape", "string", "tojson"];
const TEXT_FILTERS = ["trim", "replace", "indent"];
const ITERATING_FILTERS = ["list", "first", "last", "map", "select", "reject", "unique", "batch", "join"];

const exactly = (value: string, filter: string): string => `(${value}) | default("") | tojson | __${filter}`;
/** MiniJinja's `default` takes `none` for no fallback at all. */
const definedOr = (value: string, fallback: string): string =>
  `(${value} if (${value}) is defined else (${fallback}))`;
const inOrder = (value: string): string => `(__keys[${value}] | default(${value}))`;
const itemsOf = (value: string, otherwise: string): string => `(__items[${value}] | default(${otherwise}))`;

function inPython(name: string, receiver: string, args: string[]): string {
  const named = args.filter((arg) => KEYWORD_ARGUMENT.test(arg));
  const positional = args.filter((arg) => !named.includes(arg)).map((arg) => `(${arg}) | default("")`);
  return `([(${receiver}) | default(""), [${positional}], dict(${named})] | tojson | __${name})`;
}

const AS_PYTHON: Rewrites = {
  concat: (parts) => `(${parts.map((part) => exactly(part, "string")).join(" ~ ")})`,
  iterated: inOrder,
  percent(left, right, isTuple) {
    const formatted = `[${left}, ${isTuple ? right : `[(${right}) | default("")]`}, {}] | tojson | __percent`;
    return `(${formatted} if (${left}) is string else ${left} % ${right})`;
  },
  filter(receiver, name, args) {
    const [first = ""] = args;
    if (PRINTING_FILTERS.includes(name) && args.length === 0) return exactly(receiver, name);
    if (TEXT_FILTERS.includes(name)) return `${exactly(receiver, "string")} | ${name}(${args})`;
    if ((name === "default" || name === "d") && /^[nN]one$/.test(`${args}`))
      return definedOr(receiver, "none");
    if (name === "round")
      return `(${inPython(name, receiver, args)} | float if (${receiver}) is float else ${receiver} | round(${args}))`;
    if (name === "items") return itemsOf(receiver, `${receiver} | items`);
    // Once in a chain is enough, and each time would double the code.
    const value =
      ITERATING_FILTERS.includes(name) && !receiver.includes("__keys") ? inOrder(receiver) : receiver;
    if (name === "map" && args.length === 1 && PRINTING_FILTERS.includes(first.slice(1, -1)))
      return `${value} | map("default", "") | map("tojson") | map("__${first.slice(1, -1)}")`;
    return Object.hasOwn(PYTHON_FILTERS, name) ? inPython(name, value, args) : `${value} | ${name}(${args})`;
  },
  method(receiver, name, args) {
    const items = itemsOf(receiver, `${receiver}.items()`);
    if (name === "items") return items;
    if (name === "keys" || name === "values")
      return `(${items} | map("${name === "keys" ? "first" : "last"}") | list)`;
    if (name === "get" && args.length === 2) return definedOr(`${receiver}[${args[0]}]`, `${args[1]}`);
    return Object.hasOwn(PYTHON_METHODS, name) ? inPython(`str_${name}`, receiver, args) : undefined;
  },
};

/** The template, with whatever MiniJinja does otherwise than Python sent through names that begin with `__`. */
export function rewritten(source: string): string {
  const fragments = Array.from(source.matchAll(FRAGMENT_NAME), ([, macro, block]) => macro ?? block);
  const isYaml = new RegExp(
    String.raw`\b(?:${["yaml_escape", "tojson", "safe", "caller", ...fragments].join("|")})\b`,
  );
  return source.replace(TAG, (match, open, expression, close, head, statement, tail) => {
    if (open) {
      const printer = isYaml.test(expression) ? "string" : "print";
      return `${open} ${exactly(rewriteCode(expression, AS_PYTHON), printer)} ${close}`;
    }
    if (!head || FILTERED_BLOCK.test(match)) return match;
    return `${head} ${rewriteCode(statement, AS_PYTHON, { isLoop: /\bfor$/.test(head) })} ${tail}`;
  });
}
