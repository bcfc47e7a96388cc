import { once } from "node:events";
import { mkdtempSync, rmSync, statSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { rolloutUrls } from "../../src/client/urls.js";
import { Scope, spawn } from "../../src/index.js";
import { EXPORT_FORMATS } from "../../src/schemas/inspection.js";
import type { Figure } from "../figure.js";
import { choiceOf, tokensOf } from "../gateway/random-answers.js";
import { CLI, KEY, MODEL, startServer } from "../gateway/servers.js";

const MIB = 1024 * 1024;
const READ_TOKENS = 400;
const ANSWER_TOKENS = 100;

interface Recorded {
  folder: string;
  storedBytes: number;
  lastCallBytes: number;
}

export async function* measure(): AsyncIterable<Figure> {
  await using scope = new Scope();
  const [none, short, medium, long] = [
    await record(scope, 0),
    await record(scope, 20),
    await record(scope, 50),
    await record(scope, 200),
  ];
  const [shortBytes, longBytes] = [short.storedBytes - none.storedBytes, long.storedBytes - none.storedBytes];
  const inMib = (bytes: number): string => `${(bytes / MIB).toFixed(2)} MiB`;
  yield {
    name: "Storage for 200 turns with token ids, over the last call",
    value: longBytes / long.lastCallBytes,
    target: { atMost: 4 },
    detail: `${inMib(longBytes)}, and ${inMib(long.lastCallBytes)}`,
  };
  yield {
    name: "Storage for 200 turns, over 20",
    value: longBytes / shortBytes,
    target: { atMost: 12 },
    detail: `${inMib(longBytes)}, and ${inMib(shortBytes)}`,
  };

  const peaks = new Map<string, number>();
  for (const format of EXPORT_FORMATS.filter((name) => name !== "swe-bench"))
    peaks.set(format, Math.round((await exported(long, format)) / MIB));
  yield {
    name: "Memory to export the 200 turns, in the hungriest format",
    value: Math.max(...peaks.values()),
    unit: " MiB",
    target: { atMost: 250 },
    detail: Array.from(peaks, (peak) => peak.join(" ")).join(", "),
  };

  const tokens = { trajectories: 0, triplets: 0 };
  for (const format of ["trajectories", "triplets"] as const) {
    await exported(medium, format, (line) => {
      const { token_ids = [], prompt_token_ids = [], response_token_ids = [] } = JSON.parse(line);
      tokens[format] += token_ids.length + prompt_token_ids.length + response_token_ids.length;
    });
  }
  yield {
    name: "Tokens exported for 50 turns, over triplets",
    value: tokens.trajectories / tokens.triplets,
    target: { atMost: 0.1 },
    detail: `${tokens.trajectories}, and ${tokens.triplets}`,
  };
}

/** Has a gateway record one conversation, with answers as vLLM gives them. Its words are random, and so compress badly. */
async function record(outer: Scope, turns: number): Promise<Recorded> {
  const folder = mkdtempSync(join(tmpdir(), "reins-bench-"));
  outer.defer(() => rmSync(folder, { recursive: true, force: true }));
  let [answer, lastCallBytes] = ["", 0];
  {
    await using scope = new Scope();
    const model = createServer((request, response) => request.resume().on("end", () => response.end(answer)));
    await once(model.listen(0, "127.0.0.1"), "listening");
    scope.defer(() => void model.close().closeAllConnections());
    const { client, url } = await startServer(scope, "reins", ["--state", folder]);
    await client.registerModels([
      { model: MODEL, endpoint: `http://127.0.0.1:${(model.address() as AddressInfo).port}` },
    ]);
    await client.createRollouts([{ rollout_id: "a", input: null }]);
    const send = async (method: string, address: string, body: string): Promise<void> => {
      const response = await fetch(address, { method, headers: { "x-api-key": KEY }, body });
      if (!response.ok) throw new Error(`${address} answered ${response.status}.`);
      await response.arrayBuffer();
    };

    const textOf = (ids: number[]): string => ids.map((id) => ` ${id.toString(36)}`).join("");
    const messages: object[] = [];
    const prompt_token_ids: number[] = [];
    for (let turn = 0; turn < turns; turn++) {
      const [read, token_ids] = [tokensOf(READ_TOKENS), tokensOf(ANSWER_TOKENS)];
      messages.push({ role: "user", content: textOf(read) });
      prompt_token_ids.push(...read);
      const choice = choiceOf(token_ids, textOf);
      answer = JSON.stringify({
        choices: [choice],
        prompt_token_ids,
      });
      const request = JSON.stringify({ messages });
      await send("POST", `${rolloutUrls(url, "a", true).openai}/chat/completions`, request);
      lastCallBytes = request.length + answer.length;
      messages.push(choice.message);
      prompt_token_ids.push(...token_ids);
    }
    await client.postEvent("a", "reward", { value: 1 });
    for (const state of ["running", "succeeded"])
      await send("PATCH", `${url}/api/rollouts/a`, JSON.stringify({ status: { state } }));
  }
  const sizeOf = (name: string): number => statSync(join(folder, name), { throwIfNoEntry: false })?.size ?? 0;
  return { folder, lastCallBytes, storedBytes: sizeOf("reins.db") + sizeOf("reins.db-wal") };
}

/** Returns the command's peak memory. */
async function exported(
  { folder }: Recorded,
  format: string,
  onLine = (_line: string): void => {},
): Promise<number> {
  const tree = await spawn(process.execPath, [CLI, "export", "--format", format, "--state", folder]);
  let lines = 0;
  for await (const line of tree.stdout ? createInterface(tree.stdout) : []) {
    lines++;
    onLine(line);
  }
  const { exitCode, peakMemoryBytes } = await tree.done;
  if (exitCode !== 0 || lines === 0) throw new Error(`The export as ${format} failed.`);
  return peakMemoryBytes ?? Number.NaN;
}
