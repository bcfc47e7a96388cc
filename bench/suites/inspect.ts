import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { Scope, spawn } from "../../src/index.js";
import { type Cost, costOf, REINS, scratchIn } from "../command.js";
import type { Figure, Measured } from "../figure.js";

const DATA = resolve("../shared/data/gsm8k-test.jsonl");
const TASKS = 1000;
const WIDTH = "8";
/** No limit in effect, but it has the keeper sample the memory of the whole tree. */
const memoryBytesMax = 2 ** 40;
const program = (name: string): string => resolve("bench/programs", name);

export async function* measure(): AsyncGenerator<Figure> {
  const bin = process.env.REINS_BENCH_INSPECT;
  if (!bin || !existsSync(DATA))
    return yield {
      name: "Inspect AI",
      skipped: `it needs ${DATA}, and REINS_BENCH_INSPECT to name its venv's bin`,
    };
  await using scope = new Scope();
  const cwd = scratchIn(scope);
  const tasks = join(cwd, "tasks.jsonl");
  const lines = readFileSync(DATA, "utf8")
    .split("\n", TASKS)
    .map((line) => {
      const { question, answer }: { question: string; answer: string } = JSON.parse(line);
      const number = answer.split("#### ").at(-1)?.replaceAll(",", "");
      return JSON.stringify({ question, answer, number, messages: [{ role: "user", content: question }] });
    });
  writeFileSync(tasks, lines.join("\n"));
  const model = await scope.start(() =>
    spawn(process.execPath, ["examples/gsm8k/scripted-model.js", tasks, "0"]),
  );
  const url = /http\S+/.exec(String(await once(model.stdout as NodeJS.ReadableStream, "data")))?.[0] ?? "";

  /** The scripted model gets every fourth problem wrong. */
  async function scoring(command: string[], mean: RegExp, variables = {}): Promise<Cost> {
    const cost = await costOf(command, { cwd, memoryBytesMax, env: { ...process.env, ...variables } });
    const score =
      command[0] === REINS[0] ? (await costOf([...REINS, "report"], { cwd })).printed : cost.printed;
    if (!mean.test(score)) throw new Error(`The mean is not 0.75: ${score.slice(-500)}`);
    return cost;
  }
  writeFileSync(join(cwd, "task.py"), readFileSync(program("inspect_task.py")));
  const peer = await scoring(
    [
      join(bin, "inspect"),
      "eval",
      "task.py",
      "--model",
      "openai-api/scripted/scripted",
      "--max-connections",
      WIDTH,
      "--display",
      "plain",
    ],
    /accuracy\s+0\.750/,
    { TASKS: tasks, SCRIPTED_BASE_URL: url, SCRIPTED_API_KEY: "none" },
  );
  const alone = await costOf(
    ["sh", "-c", `seq ${TASKS} | xargs -P ${WIDTH} -n 1 sh "$0"`, program("gsm8k-curl.sh")],
    { env: { ...process.env, OPENAI_BASE_URL: url, MESSAGES: '[{"content": ""}]' } },
  );
  yield {
    name: "rate of the curl agent under xargs, with no Reins, check or record, over Inspect AI",
    value: peer.seconds / alone.seconds,
    detail: `${alone.seconds.toFixed(1)} and ${peer.seconds.toFixed(1)} s`,
  };
  const run = [
    ...REINS,
    "run",
    tasks,
    "-j",
    WIDTH,
    "--model",
    "scripted",
    "--model-url",
    url,
    "--out",
    "out.jsonl",
  ];
  const scriptless = await scoring(
    [...run, "--prompt", "{{question}}", "--expect", "answer", "--match", "number"],
    /Mean reward +0\.7500/,
  );
  yield* beside(peer, scriptless, "no script", [{ atLeast: 10 }, { atMost: 0.7 }]);
  const check = [
    "--hide",
    "answer",
    "--hide",
    "number",
    "--env",
    "NUMBER=input.number",
    "--check",
    'grep -qE "#### $NUMBER([^0-9]|$)" "$REINS_STDOUT_FILE"',
  ];
  const agents = {
    "BusyBox's wget": ["--env", "MESSAGES=input.messages", "--", "sh", program("gsm8k-wget.sh")],
    curl: ["--env", "MESSAGES=input.messages", "--", "sh", program("gsm8k-curl.sh")],
    "warm Python with openai": [
      "--preload",
      // What the client imports only when it is first used, too.
      "openai.resources.chat.chat,httpcore2",
      "--",
      join(bin, "python"),
      program("gsm8k_agent.py"),
    ],
  };
  for (const [agent, flags] of Object.entries(agents)) {
    const ours = await scoring([...run, ...check, ...flags], /Mean reward +0\.7500/);
    yield* beside(peer, ours, `an agent of ${agent}`);
  }
}

function* beside(peer: Cost, ours: Cost, how: string, targets: Measured["target"][] = []): Generator<Figure> {
  yield {
    name: `rate of ${TASKS} GSM8K problems over Inspect AI, with ${how}`,
    value: peer.seconds / ours.seconds,
    target: targets[0],
    detail: `${ours.seconds.toFixed(1)} and ${peer.seconds.toFixed(1)} s`,
  };
  yield {
    name: "its peak memory over Inspect AI's",
    value: ours.mebibytes / peer.mebibytes,
    target: targets[1],
    detail: `${ours.mebibytes.toFixed(0)} and ${peer.mebibytes.toFixed(0)} MiB`,
  };
}
