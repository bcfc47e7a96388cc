import { hash } from "node:crypto";
import { chmodSync, copyFileSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { type BuildOptions, build, type Plugin } from "esbuild";

const FOR_NODE: BuildOptions = { bundle: true, platform: "node", target: "node20" };
/** Editors and scripts start it often, for commands that take a moment. */
const INLINE_COMMAND = "exec";

/** Nearly every command needs these, and each is many files. */
const BUNDLED = ["zod", "csv-parse"];

const licencesOf = (...packages: string[]): BuildOptions["footer"] => ({
  js: packages
    .map((name) => `/* This file includes ${name}.\n${readFileSync(`node_modules/${name}/LICENSE`)}*/`)
    .join("\n"),
});

const loadOthersOnDemand: Plugin = {
  name: "load others on demand",
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^\.\/commands\// }, ({ path }) =>
      path.endsWith(`/${INLINE_COMMAND}.js`) ? undefined : { path: `.${path}`, external: true },
    );
    onResolve({ filter: /\/sandboxed\.js$/ }, () => ({ path: "../commands/sandboxed.js", external: true }));
    // Requiring this module opens all three standard streams. The global is the same object.
    onResolve({ filter: /^node:process$/ }, ({ path }) => ({ path, namespace: "global" }));
    onLoad({ filter: /./, namespace: "global" }, () => ({ contents: "module.exports = process" }));
  },
};

/**
 * Loading many small ES modules takes Node longer than starting does. So the program is one CommonJS file
 * that holds `exec`, and the other commands are a few chunks each.
 */
export async function bundleCommand(): Promise<void> {
  await build({
    ...FOR_NODE,
    entryPoints: ["src/cli/program.ts"],
    outfile: "dist/cli/program.js",
    format: "cjs",
    minify: true,
    plugins: [loadOthersOnDemand],
    define: { "import.meta.url": "ownUrl" },
    banner: { js: '"use strict"; const ownUrl = require("node:url").pathToFileURL(__filename);' },
    footer: licencesOf("commander"),
  });
  await build({
    ...FOR_NODE,
    entryPoints: ["src/cli/main.ts"],
    outfile: "dist/cli/main.js",
    format: "cjs",
    define: { PROGRAM_DIGEST: `"${hash("sha256", readFileSync("dist/cli/program.js")).slice(0, 16)}"` },
  });
  writeFileSync("dist/cli/package.json", '{ "type": "commonjs" }\n');
  chmodSync("dist/cli/main.js", 0o755);

  const { dependencies, optionalDependencies, peerDependencies } = JSON.parse(
    readFileSync("package.json", "utf8"),
  );
  const others = readdirSync("src/cli/commands").filter((file) => file !== `${INLINE_COMMAND}.ts`);
  await build({
    ...FOR_NODE,
    entryPoints: [...others.map((file) => `src/cli/commands/${file}`), "src/cli/sandboxed.ts"],
    entryNames: "[name]",
    outdir: "dist/commands",
    format: "esm",
    splitting: true,
    external: Object.keys({ ...dependencies, ...optionalDependencies, ...peerDependencies }).filter(
      (name) => !BUNDLED.includes(name),
    ),
  });
  for (const name of BUNDLED) copyFileSync(`node_modules/${name}/LICENSE`, `dist/commands/${name}.LICENSE`);
}

export async function bundleDashboard(): Promise<void> {
  await build({
    entryPoints: ["web/app.tsx", "web/app.css", "web/index.html", "web/icon.svg"],
    outdir: "dist/web",
    loader: { ".html": "copy", ".svg": "copy" },
    format: "esm",
    bundle: true,
    minify: true,
    footer: licencesOf("preact", "uplot"),
  });
}
