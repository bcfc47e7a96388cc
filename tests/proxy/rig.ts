import { rolloutUrls } from "../../src/client/urls.js";
import { startTestGateway } from "../support/gateway.js";
import { startModelServer } from "../support/model-server.js";

export const TRAINING = { includeLogProbs: true };

/** A gateway with the rollout "a", in front of a scripted model. */
export async function startProxy(answer, settings = {}) {
  const model = await startModelServer(answer);
  const warnings = [];
  const log = { warn: (_, message) => warnings.push(message), error: (_, message) => warnings.push(message) };
  const rig = await startTestGateway({ log, proxy: { endpoint: model.url, ...settings } });
  await rig.client.createRollouts([{ rollout_id: "a", input: 0 }]);
  const urls = rolloutUrls(rig.url, "a", true);
  return {
    ...rig,
    model,
    urls,
    warnings,
    chat: (body = {}, signal = undefined) =>
      rig.send("POST", `${urls.openai}/chat/completions`, { body, signal }),
    records: async () => (await rig.client.listEvents("a")).map(({ data }) => data.value()),
  };
}
