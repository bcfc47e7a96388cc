// What the dashboard's first page costs as runs pile up.
import { Scope } from "../../src/index.js";
import { type Figure, sideBySide } from "../figure.js";
import { serveRuns } from "../gateway/history.js";
import { KEY, requestsPerSecond, type Server } from "../gateway/servers.js";

const LOAD = { method: "GET", path: "/api/reins/overview", connections: 1, durationMs: 500 } as const;

const timeOn = (server: Server) => async (): Promise<number> =>
  1000 / (await requestsPerSecond(server.url, LOAD));

async function kibibytesOn({ url }: Server): Promise<number> {
  const answer = await fetch(url + LOAD.path, { headers: { "x-api-key": KEY } });
  return (await answer.arrayBuffer()).byteLength / 1024;
}

export async function* measure(): AsyncIterable<Figure> {
  await using scope = new Scope();
  const [few, many] = [await serveRuns(scope, 1000), await serveRuns(scope, 10_000)];
  const measures = {
    Time: { ...(await sideBySide(5, { few: timeOn(few), many: timeOn(many) })), unit: "ms" },
    Size: { few: await kibibytesOn(few), many: await kibibytesOn(many), unit: "KiB" },
  };
  for (const [name, each] of Object.entries(measures))
    yield {
      name: `${name} of the overview, with 10,000 runs over 1,000`,
      value: each.many / each.few,
      target: { atMost: 1.5 },
      detail: `${each.many.toFixed(1)} and ${each.few.toFixed(1)} ${each.unit}`,
    };
}
