import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { startServe } from "../support/gateway.js";
import { startModelServer } from "../support/model-server.js";
import { lacksShared, sharedFile } from "../support/requires.js";

const RECORDING = "agent-lightning-wire.jsonl";

const PLACEHOLDERS = {
  "<time>": expect.any(Number),
  "<id>": expect.stringMatching(/^[\da-f]{32}$/),
  "<problems>": expect.arrayContaining([
    { loc: expect.any(Array), msg: expect.any(String), type: expect.any(String) },
  ]),
};

test.skipIf(lacksShared(RECORDING))(
  "every exchange recorded from Agent Lightning's server replays",
  async () => {
    let script = [];
    const model = await startModelServer(() => script.shift());
    const { send } = await startServe();
    const lines = readFileSync(sharedFile(RECORDING), "utf8")
      .replaceAll("<upstream>", model.origin)
      .trim()
      .split("\n");
    expect(lines.length).toBeGreaterThan(80);

    for (const line of lines) {
      const { name, request, response, upstream } = JSON.parse(line, (_, value) =>
        typeof value === "string" ? (PLACEHOLDERS[value] ?? value) : value,
      );
      script = upstream ? [...(upstream.earlier_responses ?? []), upstream.response] : [];
      const answer = await send(request.method, request.path, {
        headers: request.headers,
        body: request.raw_body ?? request.body,
      });
      expect({ status: answer.status, body: answer.json() }, name).toEqual({
        status: response.status,
        body: response.body,
      });
      expect(answer.headers, name).toMatchObject(response.headers ?? {});
      if (!upstream) continue;
      const { path, body } = model.calls.at(-1);
      expect({ path, body, script }, name).toEqual({
        path: upstream.path,
        body: upstream.request,
        script: [],
      });
    }
  },
);
