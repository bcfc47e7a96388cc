import type { VNode } from "preact";
import type { Step, StepPage } from "../../src/schemas/steps.js";
import { get, rolloutPath } from "../api.js";
import { useLive } from "../live.js";
import { Card, Empty, number } from "./basics.js";
import { Conversation } from "./conversation.js";

const STEPS_SHOWN_MAX = 1000;

export function useSteps(id: string): Step[] {
  const history = useLive<StepPage & { hasGrown: boolean }>(id, {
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

export const ConversationCard = ({ steps }: { steps: Step[] }): VNode => (
  <Card
    title="Conversation"
    aside={
      steps.length >= STEPS_SHOWN_MAX && `The first ${number(steps.length)} events; reins show prints all`
    }
  >
    {steps.some(({ type }) => type === "call") ? (
      <Conversation steps={steps} />
    ) : (
      <Empty>No call has gone through the proxy.</Empty>
    )}
  </Card>
);
