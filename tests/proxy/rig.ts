import { rolloutUrls } from "../../src/client/urls.js";
import { startTestGateway } from "../support/gateway.js";
import { startModelServer } from "../support/model-server.js";

export const TRAINING = { includeLogProbs: true };

/** A gateway with the rollout "a", in front of a scripted model. `settings` are its rules and the proxy's. */
export async function startProxy(answer, settings = {}) {
  const model = await startModelServer(answer);
  const warnings = [];
  const log = { warn: (_, message) => warnings.push(message), error: (_, message) => warnings.push(message) };
  const { url = model.url, key, isRegistered, ...others } = settings;
  const defaultRules = { model: { name: "scripted", url: isRegistered ? undefined : url, key }, ...others };
  const rig = await startTestGateway({ log, proxy: { defaultRules, ...others } });
  if (isRegistered) await rig.client.registerModels([{ model: "scripted", endpoint: url }]);
  await rig.client.createRollouts([{ rollout_id: "a", input: 0 }]);
  const urls = rolloutUrls(rig.url, "a", true);
  return {
    ...rig,
    model,
    urls,
    warnings,
    chat: (body = {}, signal = undefined) =>
      rig.send("POST", `${urls.openai}/chat/completions`, { body, signal }),
    evidence: () => rig.gateway.proxy.evidence("a"),
    records: async () => (await rig.client.listEvents("a")).map(({ data }) => data.value()),
  };
}
