import type { VNode } from "preact";
import type { RolloutDetail } from "../../src/schemas/inspection.js";
import type { Step, StepPage } from "../../src/schemas/steps.js";
import { get, rolloutPath } from "../api.js";
import { useLive } from "../live.js";
import { saved } from "../saved.js";
import { Card, number } from "./basics.js";
import { Conversation } from "./conversation.js";

const STEPS_SHOWN_MAX = 1000;

export function useSteps({ id, details }: RolloutDetail): Step[] {
  // Once a regrade has ended, its steps begin with those of its source.
  const history = useLive<StepPage & { hasGrown: boolean }>(`${id} ${details.regraded_from}`, {
    async load(known) {
      const page = await get<StepPage>(`${rolloutPath(id)}/steps`, {
        offset: known?.next_offset,
        exact: "true",
      });
      return { ...page, steps: [...(known?.steps ?? []), ...page.steps], hasGrown: page.steps.length > 0 };
    },
    next: ({ hasGrown, steps }) => (steps.length >= STEPS_SHOWN_MAX ? "never" : hasGrown ? "now" : "later"),
  });
  return history.data?.steps ?? [];
}

/** Nothing if there is none, since most agents that show no call made none. */
export const ConversationCard = ({ steps }: { steps: Step[] }): VNode | null =>
  steps.some(({ type }) => type === "call") ? (
    <Card
      title="Conversation"
      aside={
        steps.length >= STEPS_SHOWN_MAX &&
        !saved &&
        `The first ${number(steps.length)} events; reins show prints all`
      }
    >
      <Conversation steps={steps} />
    </Card>
  ) : null;
