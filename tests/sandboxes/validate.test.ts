import { describe, expect, test } from "vitest";
import { ENGINES, machine } from "../support/sandbox.js";

describe.each(ENGINES.slice(0, 1))("on %s", () => {
  test.for([
    ["its default sandbox", "", "="],
    ["the host, if it says so", "sandbox: false", "!="],
  ])("validate tries the tasks of an ACP recipe in %s", async ([, more, comparison]) => {
    const check = `[ "$REINS_WORKDIR" ${comparison} /reins/work ] && grep solved "$REINS_STDOUT_FILE"`;
    const recipe = `acp: true\ncommand: [agent]\nprompt: p\nsolution: echo solved\ncheck: '${check}'\n${more}`;
    const { reins } = machine({ files: { "r.yaml": recipe } });
    const { stdout, stderr } = await reins(["validate", "tasks.jsonl", "--recipe", "r.yaml"]);
    expect(stdout, stderr).toBe("Sound: 1 of 1 task.\n");
  });
});
