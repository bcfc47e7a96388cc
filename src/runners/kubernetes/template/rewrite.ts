const STRING = String.raw`"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'`;
const TAG = new RegExp(
  [
    String.raw`\{#.*?#\}|\{%[-+]?\s*raw\s*[-+]?%\}.*?endraw\s*[-+]?%\}`,
    String.raw`(?<open>\{\{[-+]?)(?<expression>(?:${STRING}|\{(?:${STRING}|[^{}"'])*\}|[^"'])*?)(?<close>[-+]?\}\})`,
    String.raw`(?<statement>\{%(?:${STRING}|[^"'])*?%\})`,
  ].join("|"),
  "gs",
);
const FILTER = new RegExp(
  String.raw`${STRING}|\|\s*(?<name>yaml_escape|string|tojson)\b(?:\(\s*\))?(?!\s*\()`,
  "gs",
);
/** Names for pieces of the template itself, whose text is meant as YAML. */
const FRAGMENT_NAME = /\{%[-+]?\s*(?:macro\s+(\w+)|set\s+(\w+)\s*[-+]?%\})/g;

/** One character, string or bracketed group of an expression. */
const piece = (depth: number): string =>
  String.raw`(?:${STRING}|[^"'()[\]{}]${depth > 0 ? String.raw`|[([{]${piece(depth - 1)}*[)\]}]` : ""})`;
const GROUP = String.raw`[([]${piece(4)}*[)\]]`;
/** `receiver.get(key, fallback)`, which MiniJinja knows only without the fallback. */
const GET = new RegExp(
  String.raw`${STRING}|(?<![\w.])((?:\w+|${GROUP})(?:\.\w+|${GROUP})*?)\.get\(((?:(?!,)${piece(4)})+),(${piece(4)}+)\)`,
  "gs",
);

/** The template with each printed value, and each filter that makes text, sent through the `__` filters. */
export function rewritten(source: string): string {
  const fragments = Array.from(source.matchAll(FRAGMENT_NAME), ([, macro, block]) => macro ?? block);
  const isYaml = new RegExp(
    String.raw`\b(?:${["yaml_escape", "tojson", "safe", "caller", ...fragments].join("|")})\b`,
  );
  const exact = (code: string): string =>
    withFallbacks(code).replace(FILTER, (match, name) =>
      name ? `| default("") | tojson | __${name}` : match,
    );
  return source.replace(TAG, (match, open, expression, close, statement) => {
    if (statement) return exact(statement);
    if (!open) return match;
    const printer = isYaml.test(expression) ? "__string" : "__print";
    return `${open} (${exact(expression)}) | default("") | tojson | ${printer} ${close}`;
  });
}

function withFallbacks(code: string): string {
  if (!code.includes(".get(")) return code;
  const once = code.replace(GET, (match, receiver, key, fallback) =>
    receiver ? `(${receiver}[${key}] | default(${fallback}))` : match,
  );
  return once === code ? code : withFallbacks(once);
}
