import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative, resolve, sep } from "node:path";

/** Highest first. A layer imports only itself and those after it. */
const LAYERS = [
  "cli",
  "inspect",
  "batch",
  "gateway",
  "runners",
  "controller",
  "acp",
  "store",
  "client",
  "rollout",
  "index.ts",
  "tree",
  "scope",
];
/** What `import "reins"` loads. */
const DEPENDENCY_FREE = new Set(["index.ts", "tree", "scope"]);
const IMPORT = /\b(?:from|import)\s*\(?\s*"([^"\s]+)"\s*[;)]/g;

const source = resolve(process.argv[2] ?? "src");
const layerOf = (path: string): string => relative(source, path).split(sep)[0] ?? "";

function* violationsIn(file: string): Generator<string> {
  const layer = layerOf(file);
  const text = readFileSync(file, "utf8");
  if (!LAYERS.includes(layer)) yield "is in no layer";
  if (layer !== "tree" && text.includes("process.kill(")) yield "sends a signal outside src/tree";
  for (const [, specifier = ""] of text.matchAll(IMPORT)) {
    if (specifier.startsWith(".")) {
      const target = layerOf(resolve(dirname(file), specifier));
      if (LAYERS.indexOf(target) < LAYERS.indexOf(layer)) yield `imports upward: ${specifier}`;
    } else if (DEPENDENCY_FREE.has(layer) && !specifier.startsWith("node:")) {
      yield `imports the third-party module ${specifier}`;
    }
  }
}

for (const name of readdirSync(source, { recursive: true, encoding: "utf8" })) {
  if (!name.endsWith(".ts")) continue;
  for (const violation of violationsIn(join(source, name))) {
    console.error(`${name} ${violation}`);
    process.exitCode = 1;
  }
}
