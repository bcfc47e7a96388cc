import { mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { text } from "node:stream/consumers";
import { expect } from "vitest";
import { spawn } from "../../src/index.js";
import { scratchFolder } from "../support/scratch.js";

export const ROOT = resolve(import.meta.dirname, "../..");

/** A block with a name is a file, `sh` is run, and `text` is what must be printed. `console` needs the network. */
export async function follow(guide, path = [], cwd = scratchFolder()) {
  const blocks = [...readFileSync(join(ROOT, guide), "utf8").matchAll(/^```(\w+) ?(.*)\n([\s\S]*?)^```$/gm)];
  const script = blocks.flatMap(([, kind, name, body]) =>
    name ? `cat > ${name} <<'END'\n${body}END` : kind === "sh" ? body : [],
  );
  const bin = join(scratchFolder(), "bin");
  mkdirSync(bin);
  symlinkSync(join(ROOT, "dist/cli/main.js"), join(bin, "reins"));
  const env = {
    ...process.env,
    REINS: ROOT,
    REINS_IMAGES: join(bin, "../images"),
    PATH: [bin, ...path, process.env.PATH].join(":"),
  };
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
