import { execFileSync, spawnSync } from "node:child_process";
import { cpSync, existsSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { buildSync } from "esbuild";
import { describe, expect, test } from "vitest";
import { keeperPath } from "../../src/tree/keeper-path.js";
import { start } from "../support/cli.js";
import { lacks } from "../support/requires.js";
import { scratchFolder } from "../support/scratch.js";

/** Installing needs the network, so `.ci/install-package` does it beforehand. */
const installs = process.env.REINS_TEST_INSTALLS ?? "";

describe.skipIf(lacks("installed copies (REINS_TEST_INSTALLS)", installs))(
  "installed outside the checkout",
  () => {
    const sources = ["tarball", "clone"].flatMap((kind) =>
      ["node22-npm11", "node22-npm12", "node24-npm11", "node24-npm12"].map((tools) => `${kind}-${tools}`),
    );
    test.for([...sources, "tarball-node20-npm11", "git-node22-npm10", "git-node22-npm12"])(
      "%s runs a batch",
      async (source) => {
        const cwd = join(installs, source);
        const args = [
          source.startsWith("clone") ? "dist/cli/main.js" : "node_modules/.bin/reins",
          "run",
          "-",
          "--state",
          scratchFolder(),
          "--",
          "echo",
          "{{word}}",
        ];
        const { status, stdout } = await start(join(cwd, "node"), args, { cwd, input: '{"word":"hello"}\n' })
          .result;
        expect([status, JSON.parse(stdout).output]).toEqual([0, "hello\n"]);
        // Only the installing project can allow the script that SQLite needs on Node 20.
        if (source.includes("node20")) return;
        expect(readFileSync(`${cwd}.log`, "utf8")).not.toMatch(/warn.*(scripts|EBADENGINE)/i);
        expect(existsSync(join(cwd, "node_modules/better-sqlite3/build"))).toBe(false);
      },
    );

    const python = process.env.REINS_TEST_TRAINING_PYTHON;
    test
      .skipIf(lacks("the training Python (REINS_TEST_TRAINING_PYTHON)", python))
      .for(["tarball-node22-npm11", "git-node22-npm10"])(
      "%s serves Python's private gateway",
      async (source) => {
        const program = `from reins_rollouts import PrivateGateway
with PrivateGateway({"command": ["echo", "{{said}}"], "expect": "right"}) as gateway:
    print(sorted(result.score for result in gateway.run([{"said": "a", "right": right} for right in "ab"])))`;
        const place = join(installs, source);
        const env = { PATH: `${place}/node_modules/.bin:${place}:/usr/bin:/bin` };
        const { stdout, stderr } = await start(python, ["-c", program], { cwd: scratchFolder(), env }).result;
        expect(JSON.parse(stdout), stderr).toEqual([0, 1]);
      },
    );

    test("the tarball carries all six keepers, and the Linux ones are static", () => {
      const folder = join(installs, "tarball-node22-npm11/node_modules/reins/native/bin");
      const targets = ["darwin", "linux", "win32"].flatMap((system) => [`${system}-arm64`, `${system}-x64`]);
      expect(readdirSync(folder)).toEqual(targets);
      for (const target of ["linux-x64", "linux-arm64"]) {
        const headers = execFileSync("readelf", ["-l", join(folder, target, "reins-keeper")], {
          encoding: "utf8",
        });
        expect(headers).not.toContain("INTERP");
      }
    });

    test("a TypeScript consumer gets types for every export", () => {
      const folder = scratchFolder();
      symlinkSync(join(installs, "tarball-node22-npm11/node_modules"), join(folder, "node_modules"));
      const { exports } = JSON.parse(readFileSync("package.json", "utf8"));
      const entries = Object.keys(exports).filter((entry) => !entry.endsWith(".json"));
      const source = `${entries.map((entry, index) => `export * as entry${index} from "reins${entry.slice(1)}";`).join("\n")}
      import { spawn } from "reins";
      await using tree = await spawn("true");
      export const clean: boolean = (await tree.done).clean;
      // @ts-expect-error
      await spawn("true", [], { timeoutMs: "soon" });`;
      writeFileSync(join(folder, "consumer.mts"), source);
      const flags = ["--noEmit", "--strict", "--module", "nodenext", "--target", "esnext", "--types", "node"];
      const tsc = spawnSync(resolve("node_modules/.bin/tsc"), [...flags, "consumer.mts"], {
        cwd: folder,
        encoding: "utf8",
      });
      expect([tsc.stdout, tsc.status]).toEqual(["", 0]);
    });
  },
);

test.for(["esm", "cjs"])(
  "an %s bundle uses the library through REINS_KEEPER, and holds no other package",
  async (format) => {
    const outfile = join(scratchFolder(), format === "esm" ? "app.mjs" : "app.cjs");
    const contents = `import { spawn } from "reins";
    spawn("echo", ["bundled"], { stdio: "inherit" }).catch((error) => console.log(error.message));`;
    const options = { bundle: true, platform: "node", metafile: true, logLevel: "silent" };
    const { metafile } = buildSync({
      ...options,
      format,
      outfile,
      stdin: { contents, resolveDir: process.cwd() },
    });
    expect(Object.keys(metafile.inputs).filter((path) => path.includes("node_modules"))).toEqual([]);

    const outputWith = async (REINS_KEEPER) =>
      (await start(process.execPath, [outfile], { env: { REINS_KEEPER } }).result).stdout;
    expect(await outputWith(keeperPath())).toBe("bundled\n");
    expect(await outputWith("")).toContain("set REINS_KEEPER");
  },
);

test("a release refuses to pack without all six keepers", () => {
  const copy = scratchFolder();
  for (const path of ["package.json", "scripts", "native", "src"])
    cpSync(path, join(copy, path), { recursive: true });
  symlinkSync(resolve("node_modules"), join(copy, "node_modules"));
  rmSync(join(copy, "native/bin/darwin-arm64"), { recursive: true, force: true });
  const { status, stderr } = spawnSync("npm", ["pack"], { cwd: copy, encoding: "utf8" });
  expect([status, stderr]).toEqual([1, expect.stringMatching(/needs all six keepers[\s\S]*darwin-arm64/)]);
  expect(existsSync(join(copy, "reins-0.1.0.tgz"))).toBe(false);
});
