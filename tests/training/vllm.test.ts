// vLLM's render server has the real templates, tokeniser and tool parsers. It samples nothing, so a script does.
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { freePort } from "../../bench/gateway/free-port.js";
import { spawn } from "../../src/index.js";
import { startModelServer } from "../support/model-server.js";
import { AGENTS, nextOf, rollOut } from "./real-agents.js";

const { REINS_TEST_VLLM: VLLM, REINS_TEST_TEMPLATES: TEMPLATES } = process.env;
const MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct";

const asJson = ({ name, input }) =>
  `<tool_call>\n{"name": "${name}", "arguments": ${JSON.stringify(input)}}\n</tool_call>`;
const asXml = ({ name, input }) =>
  `<tool_call>\n<function=${name}>\n${Object.entries(input)
    .map(([key, value]) => `<parameter=${key}>\n${value}\n</parameter>\n`)
    .join("")}</function>\n</tool_call>`;

const FORMATS = {
  qwen2_5: { parser: "hermes", write: asJson, opening: "" },
  qwen3: { parser: "hermes", write: asJson, opening: "<think>\nLet me see.\n</think>\n\n" },
  qwen3_coder: { parser: "qwen3_coder", write: asXml, opening: "" },
};

for (const [template, { parser, write, opening }] of Object.entries(FORMATS)) {
  // It is too large for CI, so its absence is a skip even there.
  describe.skipIf(!VLLM || !TEMPLATES)(`vLLM with the template ${template}`, { timeout: 300_000 }, () => {
    let [origin, tree] = ["", undefined];
    const post = async (path, body) => {
      const headers = { "content-type": "application/json" };
      const response = await fetch(origin + path, { method: "POST", headers, body: JSON.stringify(body) });
      return { status: response.status, body: await response.json() };
    };
    const textOf = async (tokens) => (await post("/detokenize", { tokens })).body.prompt;

    beforeAll(async () => {
      const port = await freePort();
      origin = `http://127.0.0.1:${port}`;
      const flags = `--host 127.0.0.1 --port ${port} --served-model-name scripted --max-model-len 131072 --enable-auto-tool-choice --tool-call-parser ${parser}`;
      const env = {
        ...process.env,
        CUDA_VISIBLE_DEVICES: "",
        VLLM_TARGET_DEVICE: "cpu",
        VLLM_ALLOW_LONG_MAX_MODEL_LEN: "1",
      };
      const file = join(TEMPLATES, `${template}.jinja`);
      tree = await spawn(VLLM, ["launch", "render", MODEL, ...flags.split(" "), "--chat-template", file], {
        env,
        stdio: "ignore",
      });
      while (!(await fetch(`${origin}/health`).catch(() => undefined))?.ok)
        await new Promise((resolve) => setTimeout(resolve, 500));
    }, 300_000);
    afterAll(() => tree?.stop());

    /** The routes of a whole vLLM. `sampled` lists each prompt and answer, as the model saw them. */
    async function startVllm(shell) {
      const sampled = [];
      async function generate({ token_ids: prompt, request_id }) {
        const seen = await textOf(prompt);
        const offer =
          seen.includes(`"name": "${shell}"`) || seen.includes(`<name>${shell}<`) ? `"name":"${shell}"` : "";
        const { text, tool } = nextOf(shell, seen + offer);
        const said = `${opening}${text ?? `Running it.\n${write(tool)}`}<|im_end|>`;
        const token_ids = (await post("/tokenize", { prompt: said, add_special_tokens: false })).body.tokens;
        sampled.push([...prompt, ...token_ids]);
        const logprobs = { content: token_ids.map((token_id) => ({ token_id, logprob: -0.5 })) };
        return {
          request_id,
          prompt_token_ids: prompt,
          choices: [{ index: 0, finish_reason: "stop", token_ids, logprobs }],
        };
      }
      const server = await startModelServer(async ({ path, body }) => {
        if (path === "/inference/v1/generate") return { body: await generate(body) };
        if (path !== "/v1/chat/completions") return post(path, body);
        const rendered = await post(`${path}/render`, body);
        if (rendered.status !== 200) return rendered;
        return post(`${path}/derender`, {
          generate_response: await generate(rendered.body),
          chat_request: body,
        });
      });
      return { ...server, sampled };
    }

    test.each(["claude", "codex", "opencode"])(
      "%s gives one sequence, with text before its tool calls",
      async (profile) => {
        const server = await startVllm(AGENTS[profile].shell);
        const { read } = await rollOut(
          profile,
          server,
          "--model-api",
          "chat",
          "--train",
          "--model-server",
          "vllm",
        );
        const lines = await read("export", "--format", "trajectories");
        expect(lines.map(({ calls }) => calls.length)).toEqual([3]);
        const [{ token_ids, calls }] = lines;
        for (const { end } of calls) expect(server.sampled).toContainEqual(token_ids.slice(0, end));
        const between = (at) => textOf(token_ids.slice(calls[at].end, calls[at + 1].start));
        for (const [at, printed] of ["first-42", "second-42"].entries())
          expect(await between(at)).toMatch(
            new RegExp(
              `^\\n<\\|im_start\\|>user\\n<tool_response>.*${printed}.*<\\|im_start\\|>assistant\\n$`,
              "s",
            ),
          );
        expect(server.calls.filter(({ path }) => path.endsWith("/generate"))).toHaveLength(2);
      },
    );

    test("the same calls break without --model-server", async () => {
      const { row } = await rollOut(
        "codex",
        await startVllm(AGENTS.codex.shell),
        "--model-api",
        "chat",
        "--train",
      );
      expect(row.merging).toMatchObject({ samples: 3, merged: 0 });
    });
  });
}
