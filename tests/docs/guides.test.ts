import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { spawn } from "../../src/index.js";
import { lacks, lacksTool } from "../support/requires.js";
import { scratchFolder } from "../support/scratch.js";

const ROOT = resolve(import.meta.dirname, "../..");
const PYTHON = process.env.REINS_TEST_TRAINING_PYTHON;

/** A block with a name is a file, `sh` is run, and `text` is what must be printed. `console` needs the network. */
async function follow(guide, path = []) {
  const blocks = [...readFileSync(join(ROOT, guide), "utf8").matchAll(/^```(\w+) ?(.*)\n([\s\S]*?)^```$/gm)];
  const script = blocks.flatMap(([, kind, name, body]) =>
    name ? `cat > ${name} <<'END'\n${body}END` : kind === "sh" ? body : [],
  );
  const [cwd, bin] = [scratchFolder(), join(scratchFolder(), "bin")];
  mkdirSync(bin);
  symlinkSync(join(ROOT, "dist/cli/main.js"), join(bin, "reins"));
  const env = { ...process.env, REINS: ROOT, PATH: [bin, ...path, process.env.PATH].join(":") };
  const options = { cwd, env, stdio: ["ignore", "pipe", "ignore"], timeoutMs: 110_000 };
  const tree = await spawn("bash", ["-ec", `exec 2>&1\n${script.join("\n")}`], options);
  const printed = await text(tree.stdout);
  expect((await tree.done).exitCode, printed).toBe(0);
  const promised = blocks
    .filter(([, kind]) => kind === "text")
    .flatMap(([, , , body]) => body.trim().split("\n"));
  expect(promised).not.toEqual([]);
  for (const line of promised) expect(printed).toContain(line);
}

test.skipIf(lacksTool("python3"))(
  "the guide to evaluating",
  () => follow("docs/guides/evaluate.md"),
  120_000,
);

test.skipIf(lacksTool("curl"))("the guide to hosting", () => follow("docs/guides/host.md"), 120_000);

test.skipIf(lacks("Python with reins-rollouts and openai (REINS_TEST_TRAINING_PYTHON)", PYTHON))(
  "the guide to training",
  () => follow("docs/guides/train.md", [dirname(PYTHON)]),
  120_000,
);

test("every link in the manual leads to a file, and to a heading in it", () => {
  const pages = ["README.md", "CHANGELOG.md", "docs", "examples"].flatMap((name) =>
    name.endsWith(".md")
      ? name
      : readdirSync(join(ROOT, name), { recursive: true })
          .filter((file) => file.endsWith(".md") && !file.includes("node_modules"))
          .map((file) => join(name, file)),
  );
  const anchorsOf = (file) =>
    Array.from(readFileSync(file, "utf8").matchAll(/^#+ (.*)/gm), ([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
  const broken = pages.flatMap((page) =>
    [...readFileSync(join(ROOT, page), "utf8").matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)]
      .filter(([, path, anchor]) => {
        const file = path ? resolve(ROOT, dirname(page), path) : join(ROOT, page);
        return !existsSync(file) || (anchor && !anchorsOf(file).includes(anchor));
      })
      .map(([link]) => `${page}: ${link}`),
  );
  expect(broken).toEqual([]);
});
