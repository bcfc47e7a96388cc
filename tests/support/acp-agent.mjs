// An ACP agent that misbehaves on demand. It needs nothing but Node.
//
// A prompt that starts with "async" is a function. It is called with `tools` below, and what it returns is
// the turn's result. Any other prompt is echoed. Arguments:
//
//   --can load,resume,close   capabilities to offer
//   --mute METHOD             never answer that method
//   --login                   refuse a session until `authenticate`
//   --stubborn                ignore SIGTERM and the end of input
//   --first FUNCTION          call it with `tools` before reading anything
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { parseArgs } from "node:util";

const { values: flags } = parseArgs({
  allowPositionals: true,
  options: {
    can: { type: "string", default: "" },
    mute: { type: "string" },
    login: { type: "boolean" },
    stubborn: { type: "boolean" },
    first: { type: "string" },
  },
});
const can = (name) => flags.can.split(",").includes(name);
const answers = new Map();
const received = [];
let sessionId;
let isLoggedIn = !flags.login;
let requests = 0;
let onCancel = () => {};

/** Resolves when there is room for more. */
const write = (text) =>
  process.stdout.write(text) || new Promise((resolve) => process.stdout.once("drain", resolve));
const send = (message) => write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
const update = (update) => send({ method: "session/update", params: { sessionId, update } });
const say = (text) => update({ sessionUpdate: "agent_message_chunk", content: { type: "text", text } });

const tools = {
  write,
  send,
  update,
  say,
  received,
  /** Says a value as JSON. */
  tell: (value) => say(JSON.stringify(value)),
  /** Resolves with the client's result, or with `{ error }`. */
  call(method, params) {
    send({ id: `call-${++requests}`, method, params: { sessionId, ...params } });
    return new Promise((resolve) => answers.set(`call-${requests}`, resolve));
  },
  askPermission: (kinds = ["allow_always", "allow_once", "reject_always", "reject_once"]) =>
    tools.call("session/request_permission", {
      toolCall: { toolCallId: "t", title: "Delete everything" },
      options: kinds.map((kind) => ({ optionId: kind, name: kind, kind })),
    }),
  cancelled: () => new Promise((resolve) => (onCancel = () => resolve({ stopReason: "cancelled" }))),
  never: () => new Promise(() => setInterval(() => {}, 1000)),
  /** Leaves a process behind, outside the agent's session and group. */
  leave: (command, ...args) => spawn(command, args, { detached: true, stdio: "ignore" }).unref(),
};

const run = (source) => new Function(`return ${source}`)()(tools);
const modes = { currentModeId: "ask", availableModes: ["ask", "code"].map((id) => ({ id, name: id })) };

const methods = {
  initialize: () => ({
    protocolVersion: 1,
    authMethods: [{ id: "token", name: "Token" }],
    agentCapabilities: {
      loadSession: can("load"),
      sessionCapabilities: Object.fromEntries(["resume", "close"].filter(can).map((name) => [name, {}])),
    },
  }),
  authenticate({ methodId }) {
    if (methodId !== "token") throw { code: -32602, message: "No such login method" };
    isLoggedIn = true;
  },
  "session/new"({ mcpServers }) {
    if (!isLoggedIn) throw { code: -32000, message: "Authentication required" };
    for (const { command, args } of mcpServers) tools.leave(command, ...args);
    sessionId = `session-${process.pid}`;
    return { sessionId, modes };
  },
  "session/load"(params) {
    ({ sessionId } = params);
    say("history");
    update({ sessionUpdate: "tool_call", toolCallId: "from the past", title: "Unfinished" });
    return { modes };
  },
  "session/resume"(params) {
    ({ sessionId } = params);
    return { modes };
  },
  "session/set_mode": () => ({}),
  "session/set_config_option": () => ({ configOptions: [] }),
  "session/close": () => ({}),
  "session/cancel": () => onCancel(),
  async "session/prompt"({ prompt: [{ text }] }) {
    if (text.startsWith("async")) return (await run(text)) ?? { stopReason: "end_turn" };
    say(`You said: ${text}`);
    return { stopReason: "end_turn" };
  },
};

async function handle({ id, method, params, result, error }) {
  if (!method) return answers.get(id)?.(error ? { error } : result);
  received.push({ method, params });
  if (method === flags.mute) return;
  try {
    const result = (await methods[method](params)) ?? {};
    if (id !== undefined) send({ id, result });
  } catch ({ code, message }) {
    send({ id, error: { code: Number.isInteger(code) ? code : -32603, message } });
  }
}

if (flags.stubborn) {
  process.on("SIGTERM", () => {});
  tools.never();
}
if (flags.first) await run(flags.first);
createInterface({ input: process.stdin })
  .on("line", (line) => handle(JSON.parse(line)))
  .on("close", () => flags.stubborn || process.exit(0));
