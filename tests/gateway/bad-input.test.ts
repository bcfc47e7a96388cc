import { connect } from "node:net";
import { Readable } from "node:stream";
import { expect, test } from "vitest";
import { BODY_BYTES_MAX, readBytes } from "../../src/http/body.js";
import { BATCH_LENGTH_MAX } from "../../src/http/decode.js";
import { KEY, startTestGateway } from "../support/gateway.js";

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
  [
    "crowded outside its input",
    `[{"input":0,"extra":[${"{},".repeat(250_000)}{}]}]`,
    413,
    "Apart from input",
  ],
  ["not UTF-8", Buffer.from('[{"input":"\xe9"}]', "latin1"), 422, "not UTF-8"],
  ["an id of dots", '[{"input":0,"rollout_id":".."}]', 422, "Not usable as an id"],
])("a body that is %s is refused, with the cause", async (_, body, status, cause) => {
  const { send } = await startTestGateway();
  expect(await send("POST", "/api/rollouts", { body })).toMatchObject({
    status,
    text: expect.stringContaining(cause),
  });
});
