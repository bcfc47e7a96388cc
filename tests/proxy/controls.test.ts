import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { completion } from "../support/model-server.js";
import { chatEvents, messageEvents, responseEvents } from "../support/model-streams.js";
import { startProxy, TRAINING } from "./rig.js";

const RUN = { patienceMs: 60_000 };
const ok = { body: completion() };
const refusal = (message, status = 400) => ({ status, body: { error: { message } } });
const never = () => new Promise(() => {});
const says = (content) => ({ messages: [{ role: "user", content }] });
const isControl = ({ raw }) => raw.includes("Say OK");
const startRun = (answer, rules) => startProxy(answer, { ...RUN, ...rules });

describe("a refusal in unknown words", () => {
  test.each([400, 413, 422])("(%d) is the agent's if a control call is answered", async (status) => {
    const rig = await startRun((call) => (isControl(call) ? ok : refusal("No", status)));
    expect((await rig.chat(says("hi"))).status).toBe(status);
    expect(rig.evidence()).toMatchObject({
      calls: 1,
      failed: null,
      controls: [{ about: "refusal", is_answered: true }],
    });
    expect(await rig.records()).toHaveLength(1);
  });

  test("is the model's if the account is disabled after the first call", async () => {
    const rig = await startRun(({ number }) =>
      number ? refusal("This organization has been disabled.") : ok,
    );
    await rig.chat(says("hi"));
    await rig.chat(says("hi"));
    expect(rig.evidence().failed).toMatchObject({
      ending: "model_error",
      message: expect.stringContaining("disabled"),
    });
  });

  test("stays the agent's if it spoils its settings later", async () => {
    const rig = await startRun(({ body }) => (body.temperature > 2 ? refusal("Too hot") : ok));
    await rig.chat({
      ...says("hi"),
      temperature: 1,
      tools: [{ function: { name: "f" } }],
      tool_choice: "auto",
    });
    await rig.chat({ ...says("hi"), temperature: 9 });
    expect(rig.model.calls[2].body).toEqual({
      ...says("Say OK, in JSON."),
      temperature: 1,
      model: "scripted",
      stream: true,
    });
    expect(rig.evidence().failed).toBeNull();
  });

  test.each([
    ["reasoning_effort", { output_config: { effort: "high" }, ...says("hi") }],
    [
      "reasoning_content",
      {
        messages: [
          ...says("hi").messages,
          { role: "assistant", content: [{ type: "thinking", thinking: "Hm" }] },
          ...says("on").messages,
        ],
      },
    ],
  ])("is not the agent's if the translation's %s is refused", async (field, body) => {
    const rig = await startRun(({ raw }) => (raw.includes(field) ? refusal("Template error") : ok), {
      api: "chat",
    });
    await rig.send("POST", `${rig.urls.anthropic}/v1/messages`, { body });
    expect(rig.evidence().failed.ending).toBe("model_error");
  });

  test("is not the agent's if the server knows no token ids", async () => {
    const rig = await startRun(({ body }) => (body.return_token_ids ? refusal("Extra inputs") : ok), {
      training: TRAINING,
    });
    await rig.chat(says("hi"));
    expect(rig.evidence().failed.ending).toBe("model_error");
  });

  test.each([
    ["openai", "/responses", { input: "hi", instructions: "Code" }, responseEvents],
    ["anthropic", "/v1/messages", { ...says("hi"), system: "Code" }, messageEvents],
    ["openai", "/completions", { prompt: "Code" }, () => [{ choices: [{ text: "a" }] }]],
    [
      "gemini",
      "/v1beta/models/m:generateContent",
      { contents: [], systemInstruction: { parts: [{ text: "Code" }] } },
      () => [{ candidates: [{ content: {} }] }],
    ],
  ])("gets its control call at %s%s", async (vendor, path, body, eventsOf) => {
    const rig = await startRun(({ raw }) =>
      raw.includes("Code") ? refusal("No") : { events: eventsOf({ text: "OK" }) },
    );
    await rig.send("POST", rig.urls[vendor] + path, { body });
    expect(rig.evidence().controls).toMatchObject([{ is_answered: true }]);
    expect(rig.model.calls[1].path.endsWith("?alt=sse") || rig.model.calls[1].body.stream).toBe(true);
  });

  test("gets none in Agent Lightning's queue", async () => {
    const rig = await startProxy(() => refusal("No"));
    await rig.chat(says("hi"));
    expect(rig.model.calls).toHaveLength(1);
  });
});

test.each([
  [32_000, "hi", "model_error"],
  [100, "long", undefined],
])("an overflow with a limit of %d on %j has the failure %s", async (max_tokens, text, ending) => {
  const tooLong = refusal("This model's maximum context length is 8192 tokens.");
  const rig = await startRun(({ body, raw }) =>
    body.max_tokens > 8192 || raw.includes("long") ? tooLong : ok,
  );
  await rig.chat({ ...says(text), max_tokens });
  expect(rig.evidence().failed?.ending).toBe(ending);
});

test("a control call is cut at its first token", async () => {
  const rig = await startRun((call, response) => {
    if (!isControl(call)) return refusal("No");
    response.writeHead(200, { "content-type": "text/event-stream" });
    for (const event of chatEvents({ text: "OK" }).slice(0, 2))
      response.write(`data: ${JSON.stringify(event)}\n\n`);
  });
  await rig.chat(says("hi"));
  expect(rig.evidence().controls).toMatchObject([{ is_answered: true }]);
  await expect.poll(() => rig.model.calls[1].isCancelled).toBe(true);
});

describe("silence", () => {
  async function giveUp(rig) {
    await rig.chat(says("hi"), AbortSignal.timeout(600)).catch(() => {});
    await expect.poll(() => rig.evidence().calls).toBe(1);
    await rig.gateway.proxy.settle("a");
    return rig.evidence();
  }

  test("is an answer that never ends, if the server answers once that is cancelled", async () => {
    const rig = await startRun(async (call) => {
      if (!isControl(call)) return never();
      await expect.poll(() => rig.model.calls[0].isCancelled).toBe(true);
      return ok;
    });
    expect(await giveUp(rig)).toMatchObject({
      failed: null,
      controls: [{ about: "silence", is_answered: true }],
    });
  });

  test("is the server's if the control call meets it too", async () => {
    expect((await giveUp(await startRun(never))).failed.ending).toBe("model_stalled");
  });

  test("is the server's if it ends while the control call waits", async () => {
    const rig = await startRun(({ number }) => [never, () => sleep(2000, ok), () => ok][number]());
    expect((await giveUp(rig)).failed.ending).toBe("model_stalled");
  });

  test("is the agent's on a server that is always slow to begin", async () => {
    const rig = await startRun((call) => (isControl(call) ? sleep(1700, ok) : never()));
    expect((await giveUp(rig)).failed).toBeNull();
  });
});

test("a call that is given up after a second in Reins's own queue is not the agent's fault", async () => {
  const rig = await startRun((call) => (call.number === 0 ? sleep(1500, ok) : never()), { concurrency: 1 });
  const first = rig.chat(says("first"));
  await expect.poll(() => rig.model.calls).toHaveLength(1);
  await Promise.all([first, rig.chat(says("second"), AbortSignal.timeout(2200)).catch(() => {})]);
  await expect.poll(() => rig.evidence().failed?.ending).toBe("model_held");
});

describe("a run's requests for training", () => {
  test("have neutral sampling and no seed of the agent's", async () => {
    const rig = await startRun(undefined, { training: TRAINING, sampling: {} });
    await rig.chat({ ...says("hi"), top_k: 20, seed: 42 });
    expect(rig.model.calls[0].body).toMatchObject({
      top_p: 1,
      top_k: -1,
      min_p: 0,
      repetition_penalty: 1,
      logprobs: true,
    });
    expect(rig.model.calls[0].body).not.toHaveProperty("seed");
  });

  test("ask a text completion for a number of log probabilities", async () => {
    const rig = await startRun(undefined, { training: TRAINING, sampling: { topP: 0.9, seed: 5 } });
    await rig.send("POST", `${rig.urls.openai}/completions`, { body: { prompt: "hi" } });
    expect(rig.model.calls[0].body).toMatchObject({ logprobs: 1, top_p: 0.9, seed: 5 });
  });
});
