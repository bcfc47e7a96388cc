import { existsSync, readdirSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { ask, BACKENDS } from "../support/backends.js";
import { completion, startModelServer } from "../support/model-server.js";

const post = (value) =>
  `curl -sf -H "authorization: Bearer $AGL_KEY" -H "content-type: application/json" -d '{"event_type":"reward","data":{"value":${value}}}' "$AGL_EVENT_URL"`;

describe.for(BACKENDS)("%s", ([, open]) => {
  test("--keep failed goes by the verdict, which knows the calls and the posted rewards", async () => {
    const server = await startModelServer((call) =>
      JSON.stringify(call.body).includes("unlucky") ? { status: 401, body: "no" } : { body: completion() },
    );
    const acts = [`${ask()}; ${post(1)}`, `${ask("unlucky")}; true`, post(0), "false"];
    const { run, folder } = await open(
      acts.map((act) => ({ act })),
      { r: { command: ["sh", "-c", "{{act}}"], keep: "failed" } },
    );
    const { rows, stderr } = await run("r", ["--model", "m", "--model-url", server.url]);
    expect(
      rows.map(({ score, workdir }) => [score, workdir && existsSync(workdir)]),
      stderr,
    ).toEqual([
      [1, undefined],
      [null, true],
      [0, true],
      [0, true],
    ]);
    await expect
      .poll(() => readdirSync(folder).filter((name) => /^reins-[\da-f]{8}-/.test(name)))
      .toHaveLength(3);
  });
});
