import { RawJson } from "../../json/raw-json.js";
import type { Recipe } from "../../recipe/recipe.js";
import type { Action, Plan } from "../../rollout/plan.js";
import { type Archive, fileOf } from "../../sandboxes/archive.js";
import type { CallStep } from "../../schemas/steps.js";
import { atifOf } from "../../trajectory/atif.js";

/**
 * Writes the agent's model calls since it last did so, where verifiers that judge the conversation look. An agent that
 * made none keeps the file that it may have written itself.
 */
export function writingTrajectory({ conversation }: Plan, { profile, command }: Recipe): Action[] {
  if (!conversation) return [];
  const { id, read } = conversation;
  const agent = { name: profile ?? command?.[0] ?? "unknown", version: "unknown" };
  let offset = 0;
  async function files(): Promise<Archive | undefined> {
    const calls: CallStep[] = [];
    for (let page = await read(offset); page.steps.length > 0; page = await read(offset)) {
      offset = page.next_offset;
      for (const step of page.steps) if (step.type === "call" && step.source === "agent") calls.push(step);
    }
    if (calls.length === 0) return undefined;
    return fileOf(RawJson.of(atifOf({ id, agent, tools: undefined, extra: {} }, calls)).finite().text);
  }
  return [{ kind: "replace", path: "/logs/agent/trajectory.json", files }];
}
