const TOKEN = /"(?:[^"\\]|\\.)*"?|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s"{}[\],:]+/gs;
const DEPTH_SHOWN_MAX = 20;

/** Lays JSON out by its tokens. Parsing it would round a 64-bit id and reorder numeric keys. */
export function indented(json: string): string {
  let depth = 0;
  const line = (): string => `\n${"  ".repeat(Math.min(Math.max(depth, 0), DEPTH_SHOWN_MAX))}`;
  return Array.from(json.matchAll(TOKEN), ([token]) => {
    if (token === "{" || token === "[") depth++;
    if (token === "}" || token === "]") depth--;
    if ("{[,".includes(token) && token.length === 1) return token + line();
    if (token === "}" || token === "]") return line() + token;
    return token === ":" ? ": " : token;
  }).join("");
}
