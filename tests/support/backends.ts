import { expect } from "vitest";
import { reins, startReins } from "./cli.js";
import { KEY, startServe } from "./gateway.js";
import { project } from "./run.js";

/** A project whose runs go to a gateway and its controllers. Each recipe is written to `NAME.yaml`. */
export async function cluster(tasks, recipes, { controllers = 1, flags = [], env } = {}) {
  const files = project(tasks);
  for (const [name, recipe] of Object.entries(recipes)) files.write(`${name}.yaml`, JSON.stringify(recipe));
  const gateway = await startServe({ state: files.path("gateway") });
  const at = ["--url", gateway.url, "--key", KEY];
  let started = 0;
  async function startController(
    args = Object.keys(recipes).flatMap((name) => ["--recipe", `${name}=${name}.yaml`]),
  ) {
    const state = ["--state", `controller-${started++}`];
    const controller = startReins(["controller", ...at, ...state, ...flags, ...args], {
      cwd: files.folder,
      env: { TMPDIR: files.folder, ...env },
    });
    await expect.poll(() => controller.output.stderr).toContain("Taking work");
    return controller;
  }
  return {
    ...files,
    gateway,
    at,
    startController,
    controllers: await Promise.all(Array.from({ length: controllers }, () => startController())),
    start: (recipe, args = [], options = {}) => files.start([...at, "--recipe", recipe, ...args], options),
    run: (recipe, args = [], options = {}) => files.run([...at, "--recipe", recipe, ...args], options),
    ask: (...args) => reins([...args, ...at], { cwd: files.folder, env: { TMPDIR: files.folder } }),
  };
}

/** The same, with no gateway. */
export async function oneMachine(tasks, recipes, { flags = [] } = {}) {
  const files = project(tasks);
  for (const [name, recipe] of Object.entries(recipes)) files.write(`${name}.yaml`, JSON.stringify(recipe));
  return {
    ...files,
    start: (recipe, args = [], options = {}) =>
      files.start(["--recipe", `${recipe}.yaml`, ...flags, ...args], options),
    run: (recipe, args = [], options = {}) =>
      files.run(["--recipe", `${recipe}.yaml`, ...flags, ...args], options),
    ask: (...args) => reins(args, { cwd: files.folder, env: { TMPDIR: files.folder } }),
  };
}

export const BACKENDS = [
  ["on one machine", oneMachine],
  ["on a gateway", cluster],
];

/** Each task is its own agent and check. */
export const SCRIPTED = { command: ["sh", "-c", "{{agent}}"], check: "{{check}}" };

/** Shell code that makes one model call, in which the user says `text`. */
export const ask = (text = "hi", model = "m") =>
  `curl -sf -H "authorization: Bearer $OPENAI_API_KEY" -d '{"model":"${model}","messages":[{"role":"user","content":"${text}"}]}' "$OPENAI_BASE_URL/chat/completions"`;

/** The same, given up after so many seconds. */
export const impatiently = (seconds, text) => ask(text).replace("curl", `curl -m ${seconds}`);

/** Shell code that adds a line to `ran`, and waits until there is a file `go`. */
export const WAIT = "echo x >> ran; until [ -e go ]; do sleep 0.02; done";

export const using = ({ url }) => ["--model", "m", "--model-url", url];

export const reward = (text) => `echo '${text}' > "$REINS_REWARD_FILE"`;
