// The user's own modules that a Python or JavaScript file imports by name. Installed packages are not followed.
import { dirname, join, resolve } from "node:path";
import { isFile } from "../../tree/is-file.js";

const PYTHON_IMPORT = /^[ \t]*(?:from +(\.*)([\w.]*) +)?import +(\([^()]*\)|[^\n#;]+)/gm;
const JAVASCRIPT_IMPORT = /\b(?:from|import|require)[ (]{0,3}["'](\.\.?\/[^"'\n]+)["']/g;
const JAVASCRIPT_ENDINGS = ["", ".js", ".ts", ".json", "/index.js", "/index.ts"];

/** What Python runs to import a module from a folder: the module, and each package above it. */
export function modulePathsOf(module: string, folder: string): string[] {
  const parts = module.split(".").filter(Boolean);
  return parts
    .map((_, at) => join(folder, ...parts.slice(0, at + 1)))
    .flatMap((stem) => [join(stem, "__init__.py"), `${stem}.py`].find(isFile) ?? []);
}

/** `cwd` is where the command that runs the file starts. */
export function importsOf(path: string, text: string, cwd: string): string[] {
  if (path.includes("/node_modules/")) return [];
  if (/\.[cm]?[jt]s$/.test(path) || /^#!.*\bnode\b/.test(text))
    return Array.from(text.matchAll(JAVASCRIPT_IMPORT)).flatMap(([, name = ""]) => {
      const stem = resolve(dirname(path), name);
      const paths = [...JAVASCRIPT_ENDINGS.map((ending) => stem + ending), stem.replace(/js$/, "ts")];
      return paths.find(isFile) ?? [];
    });
  if (!path.endsWith(".py") && !/^#!.*\bpython/.test(text)) return [];
  return Array.from(text.matchAll(PYTHON_IMPORT)).flatMap(([, dots, parent = "", list = ""]) => {
    const folders = dots ? [resolve(path, "../".repeat(dots.length))] : [...new Set([dirname(path), cwd])];
    const names = list.split(",").flatMap((entry) => /[\w.]+/.exec(entry)?.[0] ?? []);
    return ["", ...names].flatMap((name) =>
      folders.flatMap((folder) => modulePathsOf(`${parent}.${name}`, folder)),
    );
  });
}
