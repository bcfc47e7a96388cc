import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative, resolve, sep } from "node:path";

/** Highest first. A layer imports only itself and those after it. */
const LAYERS = [
  "cli",
  "app",
  "agent-lightning",
  "gateway",
  "results",
  "runs",
  "tasks",
  "proxy",
  "http",
  "rollout",
  "agents",
  "sandboxes",
  "kubernetes",
  "controller",
  "sessions",
  "store",
  "client",
  "trajectory",
  "apis",
  "wording",
  "schemas",
  "recipe",
  "matching",
  "scoring",
  "errors",
  "json",
  "index.ts",
  "tree",
  "scope",
];
/** What `import "reins"` loads. */
const DEPENDENCY_FREE = new Set(["index.ts", "tree", "scope"]);
const IMPORT = /\b(?:from|import)\s*\(?\s*"([^"\s]+)"\s*[;)]/g;

const source = resolve(process.argv[2] ?? "src");
const layerOf = (name: string): string => name.split(sep)[0] ?? "";
const texts = new Map(
  readdirSync(source, { recursive: true, encoding: "utf8" })
    .filter((name) => name.endsWith(".ts"))
    .map((name) => [name, readFileSync(join(source, name), "utf8")]),
);

const specifiersIn = (name: string): string[] =>
  Array.from(texts.get(name)?.matchAll(IMPORT) ?? [], ([, specifier = ""]) => specifier);

const filesImportedBy = (name: string): string[] =>
  specifiersIn(name)
    .filter((specifier) => specifier.startsWith("."))
    .map((specifier) => relative(source, resolve(source, dirname(name), specifier)).replace(/\.js$/, ".ts"));

function* violationsIn(name: string): Generator<string> {
  const layer = layerOf(name);
  if (!LAYERS.includes(layer)) yield "is in no layer";
  if (layer !== "tree" && texts.get(name)?.includes("process.kill(")) yield "sends a signal outside src/tree";
  if (layer !== "store" && /\.database\.(get|all|run|until)\b/.test(texts.get(name) ?? ""))
    yield "has SQL outside src/store";
  for (const target of filesImportedBy(name)) {
    if (LAYERS.indexOf(layerOf(target)) < LAYERS.indexOf(layer)) yield `imports upward: ${target}`;
  }
  for (const specifier of DEPENDENCY_FREE.has(layer) ? specifiersIn(name) : []) {
    if (!/^(\.|node:)/.test(specifier)) yield `imports the third-party module ${specifier}`;
  }
}

const walked = new Set<string>();

/** Imports of types count too: a reader has to follow them. */
function* cyclesFrom(name: string, path: readonly string[]): Generator<string> {
  if (path.includes(name)) yield [...path.slice(path.indexOf(name)), name].join(" -> ");
  if (walked.has(name)) return;
  walked.add(name);
  for (const target of new Set(filesImportedBy(name))) yield* cyclesFrom(target, [...path, name]);
}

for (const name of texts.keys()) {
  const cycles = Array.from(cyclesFrom(name, []), (cycle) => `leads to a cycle: ${cycle}`);
  for (const violation of [...violationsIn(name), ...cycles]) {
    console.error(`${name} ${violation}`);
    process.exitCode = 1;
  }
}
