import { connect } from "node:net";
import { Readable } from "node:stream";
import fc from "fast-check";
import { expect, test } from "vitest";
import { BATCH_LENGTH_MAX } from "../../src/gateway/http/app.js";
import { BODY_BYTES_MAX, readBytes } from "../../src/gateway/http/body.js";
import { KEY, startTestGateway } from "../support/gateway.js";
import { startModelServer } from "../support/model-server.js";

test("a bad item in a batch's metadata is 422, and nothing is stored", async () => {
  const { send, client } = await startTestGateway();
  const body = [{ input: 1 }, { input: 2, metadata: { batch_idx: "first" } }];
  const answer = await send("POST", "/api/rollouts", { body });
  expect(answer.status).toBe(422);
  expect(answer.json().detail[0].loc).toEqual(["body", 1, "metadata", "batch_idx"]);
  expect(await client.listRollouts(["queuing"])).toEqual([]);
});

test("a body that is declared too large is refused before it is sent", async () => {
  const { url } = await startTestGateway();
  const socket = connect(new URL(url).port, "127.0.0.1").setEncoding("utf8");
  socket.write(
    `POST /api/rollouts HTTP/1.1\r\nhost: x\r\nx-api-key: ${KEY}\r\ncontent-length: ${BODY_BYTES_MAX + 1}\r\n\r\n`,
  );
  for await (const answer of socket) return expect(answer).toMatch(/^HTTP\/1.1 413/);
  expect.unreachable();
});

test("a body of no declared length is refused once it passes the limit", async () => {
  const mebibyte = Buffer.alloc(2 ** 20);
  const stream = Readable.from(Array.from({ length: BODY_BYTES_MAX / 2 ** 20 + 1 }, () => mebibyte));
  await expect(readBytes(stream)).rejects.toMatchObject({ status: 413 });
});

test.each([
  ["nested too deep", `[{"input":${"[".repeat(300)}${"]".repeat(300)}}]`, 422, "nests deeper"],
  ["too long a batch", JSON.stringify(Array(BATCH_LENGTH_MAX + 1).fill(0)), 413, "at most 100000 items"],
  ["not UTF-8", Buffer.from('[{"input":"\xe9"}]', "latin1"), 422, "not UTF-8"],
  ["an id of dots", '[{"input":0,"rollout_id":".."}]', 422, "Not usable as an id"],
])("a body that is %s is refused, with the cause", async (_, body, status, cause) => {
  const { send } = await startTestGateway();
  expect(await send("POST", "/api/rollouts", { body })).toMatchObject({
    status,
    text: expect.stringContaining(cause),
  });
});

test("no request to any route gives a 500", async () => {
  const model = await startModelServer(({ raw }) => ({ body: raw }));
  const { send, client } = await startTestGateway({ proxy: { endpoint: model.url, training: {} } });
  const { paths } = (await send("GET", "/openapi.json")).json();
  const routes = Object.entries(paths).flatMap(([path, operations]) =>
    Object.keys(operations).map((method) => [method.toUpperCase(), path]),
  );
  const names =
    "input rollout_id config metadata local env_map status state event_type data model endpoint version token controller lease_ms stream choices usage __proto__ value response".split(
      " ",
    );
  const leaf = fc.constantFrom(
    null,
    true,
    -1,
    1e308,
    2 ** 53,
    0.5,
    "",
    "a",
    "reward",
    "model_request",
    "failed",
    "\ud800",
    "\0",
  );
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      leaf,
      fc.array(tie("value"), { maxLength: 2 }),
      tie("object"),
      tie("object"),
    ),
    object: fc.dictionary(fc.constantFrom(...names), tie("value"), { maxKeys: 6 }),
  }));
  const segment = fc.constantFrom("a", "a", "a", "%", "%ff", "%00", "..%2F..", "x".repeat(2000));
  const query = fc.constantFrom(
    "",
    "?format=triplet",
    "?state_in=failed&limit=-1",
    "?after=9007199254740991&limit=9007199254740991",
    "?%",
  );
  for (const [[method, template], id, search, body] of fc.sample(
    fc.tuple(fc.constantFrom(...routes), segment, query, value),
    { seed: 1, numRuns: 1500 },
  )) {
    const path =
      template
        .replace("{mode}", "train")
        .replace("{attempt}", "0")
        .replace(/\{\w+\}/g, id) + search;
    const answer = await send(method, path, { body: method === "GET" ? undefined : JSON.stringify(body) });
    expect(answer.status, `${method} ${path} ${JSON.stringify(body)}`).toBeLessThan(500);
    if (method === "DELETE" || answer.status === 404)
      await client.createRollouts([{ rollout_id: "a", input: body }]);
    if (template === "/proxy/pause") await client.resumeProxy();
  }
});
