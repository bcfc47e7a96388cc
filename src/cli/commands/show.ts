import type { Command } from "commander";
import { RawJson, stringify } from "../../json/raw-json.js";
import { stepsOf } from "../../results/following.js";
import type { Inspection, RolloutDetail } from "../../schemas/inspection.js";
import type { CallStep } from "../../schemas/steps.js";
import { proofOf } from "../../wording/controls.js";
import { changeInWords, diffNote, leftOutInWords } from "../../wording/diff.js";
import { counted, formatBytes, formatDuration, formatReward, formatTime } from "../../wording/figures.js";
import { inPlainWords, statusInWords, taskInWords } from "../../wording/rollout.js";
import { callText } from "../inspect/conversation-text.js";
import { addSourceOptions, ROLLOUT_ARGUMENT, runOption, withInspection } from "../inspect/source.js";
import { print } from "../output.js";
import { lastLines, printable, printableLine } from "../printable.js";
import { type Colour, factLines, painted } from "../table.js";

const TAIL_BYTES = 2000;
const TAIL_LINES = 10;
/** Shared among the files, of which each gets at least the smaller figure. */
const DIFF_LINES_MAX = 200;
const DIFF_LINES_MIN = 10;
const DIFF_COLOURS: Record<string, Colour> = { "+": "green", "-": "red" };

export function define(command: Command): void {
  command
    .description("say what became of one rollout, and print its conversation")
    .argument("<id>", ROLLOUT_ARGUMENT)
    .addOption(runOption())
    .option("--full", "print every message whole, however long");
  addSourceOptions(command.option("--json", "print JSON"))
    .addHelpText("after", "\nExample:\n  reins show 77c801ac")
    .action((id: string, { json, run, full }: { json?: boolean; run?: string; full?: boolean }) =>
      withInspection(command, async (inspection) => {
        const rollout = await inspection.detail(id, { run });
        if (!json) {
          await print(await describe(inspection, rollout, full === true));
          let heading = `\n${painted("dim", "Conversation")}\n`;
          for await (const call of callsOf(inspection, rollout)) {
            await print(heading + callText(call, full === true));
            heading = "";
          }
          return;
        }
        const conversation: CallStep[] = [];
        for await (const call of callsOf(inspection, rollout)) conversation.push(call);
        const input = rollout.is_input_truncated
          ? rollout.input
          : new RawJson(rollout.input).finite().oneLine();
        await print(`${stringify({ ...rollout, input, conversation })}\n`);
      }),
    );
}

async function* callsOf(inspection: Inspection, rollout: RolloutDetail): AsyncGenerator<CallStep> {
  for await (const step of stepsOf(inspection, rollout)) if (step.type === "call") yield step;
}

async function describe(inspection: Inspection, rollout: RolloutDetail, isFull: boolean): Promise<string> {
  const { outcome, activity, index, sample } = rollout;
  const time = (seconds: number | null): string | null => (seconds === null ? null : formatTime(seconds));
  const facts = {
    Rollout: rollout.id,
    Run:
      index === null
        ? rollout.run
        : `${rollout.run}: task ${taskInWords(rollout)}, sample ${sample}, try ${rollout.try}`,
    State:
      rollout.fault && rollout.status !== "interrupted"
        ? `${rollout.state}, by the ${rollout.fault}`
        : statusInWords(rollout),
    Regrades: rollout.details.regraded_from,
    Outcome: inPlainWords(rollout),
    Replaced: rollout.is_replaced && `by ${rollout.tries.at(-1)}, so it is in none of its run's figures`,
    Reason: rollout.reason,
    Error: rollout.error,
    Score: formatReward(rollout.score),
    Reward: formatReward(rollout.reward ?? (rollout.finished_at ? null : activity.reward)),
    Rewards: Object.entries(rollout.rewards ?? {})
      .map(([name, value]) => `${name} ${formatReward(value)}`)
      .join(", "),
    ...proofOf(rollout.details),
    Queued: time(rollout.created_at),
    Started: time(rollout.started_at),
    Ended: time(rollout.finished_at),
    Took: rollout.duration_ms !== null && formatDuration(rollout.duration_ms),
    "CPU time": outcome?.cpu_ms != null && formatDuration(outcome.cpu_ms),
    "Peak memory": outcome?.peak_memory_bytes != null && formatBytes(outcome.peak_memory_bytes),
    Leftovers: rollout.stopped.map(({ name, pid }) => `${name} (${pid})`).join(", "),
    Model:
      activity.calls > 0 &&
      `${counted(activity.calls, "call")}, ${activity.prompt_tokens} tokens in and ${activity.completion_tokens} out`,
    Controller: rollout.controller,
    Input: rollout.input,
  };
  let text = factLines(facts, 13);
  for (const name of rollout.logs.filter((log) => log !== "transcript" && log !== "diff")) {
    const { base64 } = await inspection.log(rollout.id, name, -TAIL_BYTES);
    const lines = lastLines(Buffer.from(base64, "base64").toString(), TAIL_LINES);
    if (lines.length > 0)
      text += `\n${painted("dim", `The end of ${name}`)}\n${lines.map((line) => `  | ${line}\n`).join("")}`;
  }
  return text + (rollout.details.diff_file === undefined ? "" : await changesOf(inspection, rollout, isFull));
}

async function changesOf(inspection: Inspection, rollout: RolloutDetail, isFull: boolean): Promise<string> {
  const diff = await inspection.diff(rollout.id);
  const linesMax = isFull
    ? Infinity
    : Math.max(DIFF_LINES_MIN, Math.floor(DIFF_LINES_MAX / diff.files.length));
  const lines = diff.files.flatMap((file) => {
    const shown = file.lines.slice(0, linesMax);
    const leftOut = file.lines.length - shown.length + file.lines_left_out;
    return [
      painted("cyan", printableLine(`${file.path}: ${changeInWords(file)}`, 1000)),
      ...shown.map((line) => painted(DIFF_COLOURS[line.charAt(0)], printable(line))),
      leftOut > 0 && leftOutInWords(leftOut),
    ];
  });
  const text = [...lines, diffNote(diff, rollout)].flatMap((line) => (line ? `  ${line}\n` : []));
  return `\n${painted("dim", "What it changed")}\n${text.join("")}`;
}
