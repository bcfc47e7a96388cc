import { rolloutUrls } from "../../src/client/urls.js";
import { startTestGateway } from "../support/gateway.js";

/** A gateway with one run of the model "m", whose rollouts the test speaks for. */
export async function startRun(servers, rules = {}, tasks = [0]) {
  const notices = [];
  const rig = await startTestGateway({ proxy: { onTrouble: (message) => notices.push(message) } });
  const post = (path, body = {}) => rig.send("POST", path, { body });
  const register = (version) =>
    post(
      "/api/models",
      servers.map(({ url }) => ({ model: "m", endpoint: url, version })),
    );
  await register(0);
  await post("/api/reins/runs", { name: "r", recipe: "any", model: "m", train: true, tasks, ...rules });
  const ids = () => rig.store.rollouts.ids(["queuing"], 100, rig.store.runs.named("r").id);
  const chat = (body = {}, id = ids()[0]) =>
    post(`${rolloutUrls(rig.url, id, true).openai}/chat/completions`, {
      messages: [{ role: "user", content: "go" }],
      ...body,
    });
  const origins = () => [...rig.store.events.of(ids()[0])].map(({ origin }) => origin);
  return { ...rig, post, register, ids, chat, origins, notices };
}
