import { expect, test } from "vitest";
import { agent, script } from "../support/acp.js";
import { CLI, reins, start, startReins } from "../support/cli.js";
import { lacksTool } from "../support/requires.js";
import { scratchFolder } from "../support/scratch.js";
import { newMark, survivors } from "../support/survivors.js";

const prompt = (text, flags = [], command = agent()) => reins(["prompt", text, ...flags, "--", ...command]);
const asking = script(async ({ askPermission, say }) => void say((await askPermission()).outcome.optionId));

test("the answer goes to stdout and the tool calls to stderr, and nothing is left", async () => {
  const [mark, cwd] = [newMark(), scratchFolder()];
  const act = ({ say, update, leave }, seconds) => {
    leave("sleep", seconds);
    say("Working in ");
    say(process.cwd());
    update({ sessionUpdate: "tool_call", toolCallId: "t", title: "Run \u001b[2Jtests" });
    say("Done.");
  };
  expect(await prompt(script(act, mark), ["--cwd", cwd])).toMatchObject({
    status: 0,
    stdout: `Working in ${cwd}\nDone.\n`,
    stderr: "> Run tests\n",
  });
  expect(survivors(mark)).toEqual([]);
});

test("the prompt can come from stdin", async () => {
  expect((await reins(["prompt", "-", "--", ...agent()], { input: "hi\n" })).stdout).toBe("You said: hi\n");
});

test.each([
  [1, "ended with refusal", script(() => ({ stopReason: "refusal" }))],
  [1, "exited with code 0", script(() => process.exit(0))],
  [7, "exited with code 7", script(() => process.exit(7))],
  [137, "was killed by SIGKILL", script(() => process.kill(process.pid, "SIGKILL"))],
  [1, "malformed", script(({ send, never }) => send({ id: 2 }) && never())],
  [124, "did not answer session/prompt", script(({ cancelled }) => cancelled()), ["--timeout", "3s"]],
  [2, "Put it in quotes", "please", ["echo", "this"]],
  [127, "ENOENT", "hi", [], ["no-such-agent"]],
  [1, "login methods: token", "hi", [], agent("--login")],
])("it exits %i, saying %j", async (status, words, text, flags, command) => {
  expect(await prompt(text, flags, command)).toMatchObject({
    status,
    stderr: expect.stringContaining(words),
  });
});

test("the deadline covers the turn, and not the closing after it", async () => {
  expect((await prompt("hi", ["--timeout", "3s", "--grace", "3s"], agent("--stubborn"))).status).toBe(0);
});

test("with no terminal to ask on, a permission is denied, and that is said", async () => {
  expect(await prompt(asking)).toMatchObject({
    stdout: "reject_once\n",
    stderr: expect.stringContaining("denied Delete everything"),
  });
  expect(await prompt(asking, ["--permissions", "allow"])).toMatchObject({
    stdout: "allow_once\n",
    stderr: "",
  });
});

test.skipIf(lacksTool("python3"))("on a terminal, the user is asked", async () => {
  const onTerminal = ["-c", "import pty, sys; pty.spawn(sys.argv[1:])", process.execPath, CLI];
  const { child, output, result } = start("python3", [...onTerminal, "prompt", asking, "--", ...agent()]);
  await expect.poll(() => output.stdout).toContain("Allow Delete everything? [y/N]");
  child.stdin.write("y\n");
  expect((await result).stdout).toContain("allow_once");
});

test.each(["SIGINT", "SIGKILL"])("after %s nothing is left", async (signal) => {
  const mark = newMark();
  const act = ({ leave, say, never }, seconds) => leave("sleep", seconds) ?? (say("working") && never());
  const { child, output, result } = startReins([
    "prompt",
    script(act, mark),
    "--grace",
    "100ms",
    "--",
    ...agent("--stubborn", mark),
  ]);
  await expect.poll(() => output.stdout).toBe("working");
  child.kill(signal);
  expect(await result).toMatchObject(signal === "SIGINT" ? { status: 130 } : { signal });
  await expect.poll(() => survivors(mark)).toEqual([]);
});

test("a reader that goes away ends the turn quietly", async () => {
  const act = ({ say, cancelled }) => setInterval(() => say("more\n"), 1) && cancelled();
  const { child, output, result } = startReins(["prompt", script(act), "--", ...agent()]);
  await expect.poll(() => output.stdout).toContain("more");
  child.stdout.destroy();
  expect(await result).toMatchObject({ status: 1, stderr: "" });
});

test("text that follows the turn's answer is kept", async () => {
  const late = 'async ({ say }) => { say("early "); setTimeout(() => say("late"), 20); }';
  expect(await reins(["prompt", late, "--", ...agent()])).toMatchObject({
    status: 0,
    stdout: "early late\n",
  });
});

test.for(["\\x1b]0;my agent {1}\\x07", "\\x1b]2;title\\x1b\\\\\\x1b[?25l\\x1b(B\\r"])(
  "terminal noise before the first message is passed over: %s",
  async (noise) => {
    const noisy = [...agent(), "--first", `({ write }) => write("${noise}")`];
    expect(await reins(["prompt", "hi", "--", ...noisy])).toMatchObject({
      status: 0,
      stdout: "You said: hi\n",
    });
  },
);
