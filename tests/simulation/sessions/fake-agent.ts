import { isDeepStrictEqual } from "node:util";

/** Speaks ACP on a fake tree: late, never, or wrongly, as chance has it. `story` is its session's record. */
export function playAgent(world, tree, story) {
  const answers = new Map();
  let onCancel = () => {};

  function send(message) {
    if (tree.exit || tree.stdout.writableEnded) return;
    world.note(`agent ${tree.pid} sends ${message.method ?? "an answer"}`);
    tree.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  }

  const call = (method, params) =>
    new Promise((resolve) => {
      const id = answers.size;
      answers.set(id, resolve);
      send({ id, method, params: { sessionId: "s", ...params } });
    });

  async function useTerminal() {
    const name = `${tree.pid}.${answers.size}`;
    const { terminalId } = (await call("terminal/create", { command: name })) ?? {};
    const terminal = world.trees.find((other) => other.name === name);
    if (!terminalId) return;
    void call("terminal/wait_for_exit", { terminalId }).then((exit) => {
      world.require(!exit || isDeepStrictEqual(exit, terminal.exit), "a waiter gets the observed exit");
    });
    if (world.random() < 0.5) return;
    terminal.isUnwanted = true;
    const released = await call(world.pick("terminal/release", "terminal/kill"), { terminalId });
    world.require(!released || terminal.isEmpty, "a release succeeds only once the tree is empty");
  }

  async function takeTurn(prompt) {
    world.require(!story.delivered.has(prompt), "a prompt is delivered at most once");
    story.delivered.add(prompt);
    const cancelled = new Promise((resolve) => {
      onCancel = () => world.fault(0.3) || resolve("cancelled");
    });
    const permission = () =>
      call("session/request_permission", { toolCall: { toolCallId: "t" }, options: [] });
    const work = world.pick(
      () => {},
      () => {},
      useTerminal,
      useTerminal,
      permission,
      () => new Promise(() => {}),
    );
    const stopReason = await Promise.race([cancelled, Promise.resolve(work()).then(() => "end_turn")]);
    story.endings.set(prompt, stopReason);
    return { stopReason };
  }

  const methods = {
    initialize: () => ({
      protocolVersion: 1,
      agentCapabilities: { loadSession: true, sessionCapabilities: { close: {} } },
    }),
    "session/new": () => ({ sessionId: "s" }),
    "session/prompt": ({ prompt }) => takeTurn(prompt[0].text),
    "session/cancel": () => onCancel(),
  };

  async function receive({ id, method, params, result }) {
    world.note(`agent ${tree.pid} receives ${method ?? "an answer"}`);
    if (!method) return answers.get(id)(result);
    if (world.fault(0.02)) return;
    const answer = (await methods[method]?.(params)) ?? {};
    if (id === undefined) return;
    if (world.fault(0.02))
      send(world.pick({ id: 999, result: {} }, { id, error: { code: 1, message: "no" } }));
    else world.soon(() => send({ id, result: answer }));
  }

  tree.stdin.setEncoding("utf8").on("data", (lines) => {
    for (const line of lines.trim().split("\n")) void receive(JSON.parse(line));
  });
  tree.stdin.on("end", () => world.fault(0.4) || world.soon(() => tree.exitWith(0)));
  if (world.fault(0.2)) world.after(world.pick(0, 500, 10_000, 30_000, 60_000), () => tree.exitWith(3));
}
