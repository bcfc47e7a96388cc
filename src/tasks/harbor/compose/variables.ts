// Variables in a compose file, as the Compose Specification's chapter on interpolation has them.

export interface Variables {
  get(name: string): string | undefined;
  /** Called for a `${NAME:?reason}` that has no value. */
  onMissing(name: string, reason: string): void;
}

const BRACED = /^([A-Za-z_]\w*)(?:(:?)([-?+])(.*))?$/s;
const ASSIGNMENT =
  /^[ \t]*(?:export[ \t]+)?([\w.-]+)[ \t]*(?:[=:][ \t]*(?:'([^']*)'|"((?:\\.|[^"\\])*)"|(.*))|$)/gm;
const ESCAPES: Record<string, string> = { n: "\n", r: "\r", t: "\t", '"': '"', "\\": "\\", $: "$$" };

/** A variable that is not set stands for nothing. */
export function interpolate(text: string, variables: Variables): string {
  const reference = /\$(?:\$|\{|([A-Za-z_]\w*))/g;
  let [result, done] = ["", 0];
  for (let found = reference.exec(text); found; found = reference.exec(text)) {
    const [whole, name] = found;
    result += text.slice(done, found.index);
    if (whole === "${") {
      const [start, end] = [reference.lastIndex, closingBrace(text, reference.lastIndex)];
      result += substitute(text.slice(start, end), variables);
      reference.lastIndex = end + 1;
    } else result += name ? (variables.get(name) ?? "") : "$";
    done = reference.lastIndex;
  }
  return result + text.slice(done);
}

function closingBrace(text: string, start: number): number {
  for (let [at, depth] = [start, 1]; at < text.length; at++) {
    depth += Number(text[at] === "{") - Number(text[at] === "}");
    if (depth === 0) return at;
  }
  throw new Error(`has a \${ with no } in ${JSON.stringify(text)}`);
}

function substitute(braced: string, variables: Variables): string {
  const [, name, colon, operator, word = ""] = BRACED.exec(braced) ?? [];
  if (!name) throw new Error(`has \${${braced}}, which is no variable. Write $$ for a dollar sign`);
  const value = variables.get(name);
  const isSet = colon ? Boolean(value) : value !== undefined;
  if (operator === "+") return isSet ? interpolate(word, variables) : "";
  if (operator === "-" && !isSet) return interpolate(word, variables);
  if (operator === "?" && !isSet) variables.onMissing(name, word);
  return value ?? "";
}

/** A `.env` file or an `env_file`. A value may name an earlier one, unless it is in single quotes. */
export function readEnvFile(text: string, outer: Variables): Record<string, string> {
  const own = new Map<string, string>();
  const variables: Variables = { ...outer, get: (name) => outer.get(name) ?? own.get(name) };
  for (const [, name = "", literal, quoted, bare] of text.matchAll(ASSIGNMENT)) {
    const template =
      quoted?.replace(/\\(.)/g, (whole, letter) => ESCAPES[letter] ?? whole) ??
      bare?.replace(/ #.*/, "").trim();
    const value = literal ?? (template === undefined ? outer.get(name) : interpolate(template, variables));
    if (value !== undefined) own.set(name, value);
  }
  return Object.fromEntries(own);
}
