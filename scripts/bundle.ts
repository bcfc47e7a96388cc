import { hash } from "node:crypto";
import { appendFileSync, chmodSync, copyFileSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { type BuildOptions, build, type Metafile, type Plugin } from "esbuild";
import { flagOf, keysOf } from "../src/recipe/option.js";
import { SANDBOX_OPTIONS } from "../src/recipe/sandbox-settings.js";

const FOR_NODE = { bundle: true, platform: "node", target: "node20", format: "cjs" } satisfies BuildOptions;
/** Compiled code, and what faces the network and so must take updates without waiting for Reins. */
const NOT_BUNDLED = ["better-sqlite3", "pino", "prom-client", "undici", "ws"];

const keepingLean = (leftOut?: RegExp): Plugin => ({
  name: "keep lean",
  setup({ onResolve, onLoad }) {
    if (leftOut) onResolve({ filter: leftOut }, ({ path }) => ({ path, external: true }));
    // A script that is run from its bytecode cannot use `import()`.
    onResolve({ filter: /\/official-client\.js$/ }, () => ({ path: "./official-client.js", external: true }));
    // Requiring this module opens all three standard streams. The global is the same object.
    onResolve({ filter: /^node:process$/ }, ({ path }) => ({ path, namespace: "global" }));
    onLoad({ filter: /./, namespace: "global" }, () => ({ contents: "module.exports = process" }));
  },
});

function licencesOf({ inputs }: Metafile): string {
  const folders = Object.keys(inputs).flatMap(
    (path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? [],
  );
  return Array.from(new Set(folders), (folder) => {
    const file = readdirSync(folder).find((name) => /^licen[cs]e/i.test(name));
    return `${folder.split("node_modules/").at(-1)}\n\n${readFileSync(`${folder}/${file}`)}`;
  }).join("\n\n");
}

/** Node reads ASCII three times as quickly. esbuild leaves other characters only in comments and in patterns. */
function escapeToAscii(path: string): void {
  const escaped = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  writeFileSync(path, readFileSync(path, "utf8").replace(/[\x80-\uffff]/g, escaped));
}

/**
 * Loading many small ES modules takes Node longer than starting does. So the program is one CommonJS file,
 * and a far smaller one holds `exec` alone, which editors and scripts start often.
 */
export async function bundleCommand(): Promise<void> {
  const program = {
    ...FOR_NODE,
    entryPoints: ["src/cli/program.ts"],
    external: NOT_BUNDLED,
    supported: { "dynamic-import": false },
    define: { "import.meta.url": "ownUrl" },
    // src/cli/main.ts calls this function.
    banner: {
      js: '(function (require, __filename) { "use strict"; const ownUrl = require("node:url").pathToFileURL(__filename);',
    },
    footer: { js: "})" },
  } satisfies BuildOptions;
  const [{ metafile }] = await Promise.all([
    build({ ...program, outfile: "dist/cli/program.js", plugins: [keepingLean()], metafile: true }),
    build({
      ...program,
      outfile: "dist/cli/exec.js",
      plugins: [keepingLean(/^\.\/commands\/([^e]|export)|\/sandboxed\.js$/)],
      minify: true,
    }),
    build({
      ...FOR_NODE,
      entryPoints: ["src/kubernetes/official-client.ts"],
      outdir: "dist/cli",
      packages: "external",
    }),
  ]);
  for (const name of ["program", "exec"]) escapeToAscii(`dist/cli/${name}.js`);
  await build({
    ...FOR_NODE,
    entryPoints: ["src/cli/main.ts"],
    outdir: "dist/cli",
    define: {
      PROGRAM_DIGEST: `"${hash("sha256", readFileSync("dist/cli/program.js")).slice(0, 16)}"`,
      SANDBOX_FLAGS: JSON.stringify(keysOf(SANDBOX_OPTIONS).map(flagOf)),
    },
  });
  writeFileSync("dist/cli/LICENSES", licencesOf(metafile));
  writeFileSync("dist/cli/package.json", '{ "type": "commonjs" }\n');
  chmodSync("dist/cli/main.js", 0o755);
}

export async function bundleDashboard(): Promise<void> {
  const { metafile } = await build({
    entryPoints: ["web/app.tsx", "web/app.css", "web/index.html"],
    outdir: "dist/web",
    loader: { ".html": "copy", ".svg": "dataurl" },
    format: "esm",
    bundle: true,
    minify: true,
    metafile: true,
  });
  copyFileSync("web/icon.svg", "dist/web/icon.svg");
  appendFileSync("dist/web/app.js", `/* This file includes:\n\n${licencesOf(metafile)}*/\n`);
}
