import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";
import { spawn } from "../../src/index.js";
import { SessionHost } from "../../src/sessions/index.js";
import { scratchFolder } from "./scratch.js";

export const AGENT_SCRIPT = fileURLToPath(new URL("acp-agent.mjs", import.meta.url));

/** The fixture agent's command. */
export const agent = (...flags) => [process.execPath, AGENT_SCRIPT, ...flags];

/** A prompt that makes the fixture agent run `act(tools, ...values)`. The function can close over nothing. */
export const script = (act, ...values) => `async (tools) => (${act})(tools, ...${JSON.stringify(values)})`;

/** A host whose every real process is killed when the current test ends. `wrap(tree, command)` may alter trees. */
export function startHost({ wrap = (tree) => tree, clock, ...options } = {}) {
  const trees = [];
  async function spawnWrapped(command, args, spawnOptions) {
    const tree = await spawn(command, args, spawnOptions);
    trees.push(tree);
    return wrap(tree, command);
  }
  const host = new SessionHost({ ...options, runtime: { spawn: spawnWrapped, ...(clock && { clock }) } });
  onTestFinished(async () => {
    host.stop({ force: true }).catch(() => {});
    await Promise.all(trees.map((tree) => tree.stop({ force: true })));
  });
  const open = (sessionOptions) => host.open({ command: agent(), cwd: scratchFolder(), ...sessionOptions });
  return { host, open, trees };
}

export const openSession = (options) => startHost().open(options);

/** The same tree with some of its members replaced, for what a real one cannot be made to do. */
export const altered = (tree, members) =>
  new Proxy(tree, {
    get: (_, name) =>
      members[name] ?? (typeof tree[name] === "function" ? tree[name].bind(tree) : tree[name]),
  });

export async function answerOf(turn) {
  let text = "";
  for await (const update of turn) text += update.content?.text ?? "";
  return text;
}

/** Has the agent run `act`, and returns what that returned. */
export async function inAgent(session, act, ...values) {
  const prompt = `async (tools) => { await tools.tell((await (${script(act, ...values)})(tools)) ?? null); }`;
  return JSON.parse(await answerOf(session.prompt(prompt)));
}
