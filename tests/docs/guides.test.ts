import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { expect, test } from "vitest";
import { lacks, lacksTool } from "../support/requires.js";
import { lacksBubblewrap } from "../support/sandbox.js";
import { follow, ROOT } from "./follow.js";

const PYTHON = process.env.REINS_TEST_TRAINING_PYTHON;

test.skipIf(lacksTool("python3"))(
  "the guide to evaluating",
  () => follow("docs/guides/evaluate.md"),
  120_000,
);

test.skipIf(lacksBubblewrap || lacksTool("python3"))(
  "the guide to auditing",
  () => follow("docs/guides/audit.md"),
  120_000,
);

test.skipIf(lacksTool("python3") || lacksTool("curl"))(
  "the guide to scaling out",
  () => follow("docs/guides/scale-out.md"),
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
