export const STRING = String.raw`"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'`;
const TOKEN = new RegExp(
  String.raw`${STRING}|\d[\d_]*(?:\.\d+)?e[-+]\d+|\d[\d_]*\.\d+|[\p{L}\w]+|\*\*|//|[=!<>]=|\S`,
  "gisu",
);
const OPERAND_START = /^[-\p{L}\w"'([{]/u;
const KEYWORDS = ["and", "or", "not", "if", "else", "in", "is"];
const CLOSERS: Record<string, string> = { "(": ")", "[": "]", "{": "}" };

/** What to write in place of each construct, given its parts as they have been rewritten. */
export interface Rewrites {
  filter(receiver: string, name: string, args: string[]): string | undefined;
  method(receiver: string, name: string, args: string[]): string | undefined;
  concat(parts: string[]): string;
  percent(left: string, right: string, isTuple: boolean): string;
  iterated(iterable: string): string;
}

/**
 * Rewrites the inside of a tag. It knows the grammar only from `~` down, and copies all else.
 */
export function rewriteCode(code: string, rewrites: Rewrites, { isLoop = false } = {}): string {
  const tokens = code.match(TOKEN) ?? [];
  let at = 0;
  let lastTuple: string | undefined;
  const peek = (): string => tokens[at] ?? "";
  const take = (): string => tokens[at++] ?? "";
  const skip = (token: string): boolean => peek() === token && Boolean(take());

  const missing = (what: string): Error =>
    new Error(`syntax error: ${what} is missing in "${code.trim().replace(/\s+/g, " ").slice(0, 100)}"`);

  /** Up to the next comma or the closing bracket. */
  function item(closer: string): string {
    const words: string[] = [];
    while (peek() !== "" && peek() !== closer && (closer === "" || peek() !== ",")) {
      if (KEYWORDS.includes(peek()) || !OPERAND_START.test(peek())) {
        words.push(take());
        continue;
      }
      const isIterated =
        isLoop && closer === "" && words.indexOf("in") === words.length - 1 && words.length > 0;
      words.push(isIterated ? rewrites.iterated(concat()) : concat());
      if (peek() === "-") words.push(take());
    }
    return words.join(" ");
  }

  /** What stands between brackets. After a final comma, the last item is empty. */
  function items(): string[] {
    const closer = CLOSERS[take()] ?? "";
    const found = peek() === closer ? [] : [item(closer)];
    while (skip(",")) found.push(item(closer));
    if (!skip(closer)) throw missing(`a ${closer}`);
    return found;
  }

  function group(): string {
    const opener = peek();
    const inside = items();
    const text = `${opener}${inside.join(", ")}${CLOSERS[opener]}`;
    if (opener === "(" && inside.length > 1) lastTuple = text;
    return text;
  }

  function concat(): string {
    const parts = [product()];
    while (skip("~")) parts.push(product());
    return parts.length > 1 ? rewrites.concat(parts) : parts.join("");
  }

  function product(): string {
    let left = power();
    while (["*", "/", "//", "%"].includes(peek())) {
      const [operator, right] = [take(), power()];
      left =
        operator === "%"
          ? rewrites.percent(left, right, right === lastTuple)
          : `${left} ${operator} ${right}`;
    }
    return left;
  }

  function power(): string {
    const base = operand();
    return skip("**") ? `${base} ** ${power()}` : base;
  }

  function operand(): string {
    let text = skip("-") ? "-" : "";
    if (!OPERAND_START.test(peek())) throw missing("a value");
    text += Object.hasOwn(CLOSERS, peek()) ? group() : take();
    while (/^["']/.test(text) && /^["']/.test(peek())) text += ` ${take()}`;
    for (;;) {
      if (peek() === "(" || peek() === "[") text += group();
      else if (skip(".")) text = member(text, take());
      else if (skip("|")) text = filtered(text, take());
      else return text;
    }
  }

  function member(receiver: string, name: string): string {
    if (/^\d+$/.test(name)) return `${receiver}[${name}]`;
    if (peek() !== "(") return `${receiver}.${name}`;
    const args = items().filter(Boolean);
    return rewrites.method(receiver, name, args) ?? `${receiver}.${name}(${args.join(", ")})`;
  }

  function filtered(receiver: string, name: string): string {
    const args = peek() === "(" ? items().filter(Boolean) : [];
    return rewrites.filter(receiver, name, args) ?? `${receiver} | ${name}(${args.join(", ")})`;
  }

  // The line breaks are kept, so that an error names the right line.
  return item("") + code.replace(/[^\n]/g, "");
}
