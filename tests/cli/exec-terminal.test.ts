import { describe, expect, test } from "vitest";
import { CLI } from "../support/cli.js";
import { lacksTool } from "../support/requires.js";
import { newMark, survivors } from "../support/survivors.js";
import { own } from "../support/trees.js";

const [CTRL_C, CTRL_Z] = ["\x03", "\x1a"];

/** An interactive shell on a real pseudo-terminal. Tests look for computed text, which no echo of input has. */
async function terminal() {
  const env = {
    ...process.env,
    TERM: "dumb",
    PS1: "prompt> ",
    REINS: `${process.execPath} ${CLI}`,
    SHELL: "/bin/sh",
  };
  const tree = await own("script", ["-qfec", "exec bash --norc -i", "/dev/null"], { env });
  let screen = "";
  tree.stdout.on("data", (chunk) => {
    screen += chunk;
  });
  const see = async (text) => {
    await expect.poll(() => screen).toContain(text);
    screen = screen.slice(screen.indexOf(text) + text.length);
  };
  await see("prompt> ");
  return { type: (keys) => tree.stdin.write(keys), see };
}

describe.skipIf(lacksTool("script"))("on a terminal", () => {
  test("input arrives, through stdin and through /dev/tty", async () => {
    const { type, see } = await terminal();
    type(`$REINS exec -- sh -c 'echo $((1+1))ready; read x; read y </dev/tty; echo "got $x $y"'\n`);
    await see("2ready");
    type("one\ntwo\n");
    await see("got one two");
  });

  test("Ctrl-C arrives once, and ends a tree that ignores it", async () => {
    const { type, see } = await terminal();
    const mark = newMark();
    const script = `trap "n=\\$((n+1))" INT; trap "echo count \\$n" TERM; setsid sleep ${mark} & while :; do sleep 0.05; done`;
    type(`$REINS exec --grace 1s -- sh -c '${script}'; echo status $?\n`);
    await expect.poll(() => survivors(mark)).toHaveLength(1);
    type(CTRL_C);
    await see("count 1");
    await see("status 137");
    expect(survivors(mark)).toEqual([]);
  });

  test("Ctrl-Z suspends it, and fg resumes it", async () => {
    const { type, see } = await terminal();
    type(`$REINS exec -- sh -c 'echo $((1+1))ready; read x; echo "got $x"'\n`);
    await see("2ready");
    type(CTRL_Z);
    await see("Stopped");
    type("fg\n");
    await see("read x");
    type("later\n");
    await see("got later");
  });

  test("the terminal is left sane by a command that is killed in raw mode", async () => {
    const { type, see } = await terminal();
    type(`before=$(stty -g); $REINS exec --timeout 500ms -- sh -c 'stty raw -echo; sleep 200'; `);
    type(`[ "$before" = "$(stty -g)" ] && echo $((1+1))sane\n`);
    await see("2sane");
  });

  test("a script gets the terminal back from an interactive shell that was killed", async () => {
    const { type, see } = await terminal();
    type(
      `sh -c '$REINS exec --timeout 1s --grace 0 -- bash --norc -i; echo $((1+1))back; read x; echo "got $x"'\n`,
    );
    await see("2back");
    type("input\n");
    await see("got input");
  });
});
