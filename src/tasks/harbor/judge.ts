// A task's references to a model provider's variables, such as `${OPENAI_API_KEY}`, which a judge serves.
import { judgeVariableNames } from "../../agents/gateway-variables.js";
import { type HarborTask, sourceOf, type TaskEnvironment, type Variables } from "./harbor-task.js";

/**
 * Takes those references out of the task. They are for its verifiers alone, even where the whole environment
 * asks for them, since an agent that had the judge's key could try its answers on the judge.
 */
export function splitForJudge(task: HarborTask): { rest: HarborTask; served: Variables } {
  const [names, served]: [string[], Variables] = [judgeVariableNames(), {}];
  function without<Holder extends { env: Variables }>(holder: Holder): Holder {
    const env: Variables = {};
    for (const [name, text] of Object.entries(holder.env))
      (names.includes(sourceOf(text) ?? "") ? served : env)[name] = text;
    return { ...holder, env };
  }
  const withoutInMain = (own: TaskEnvironment): TaskEnvironment =>
    without({ ...own, main: own.main && without(own.main) });
  const environment = withoutInMain(task.environment);
  const steps = task.steps.map(({ verifier, ...step }) => ({
    ...step,
    verifier: without({
      ...verifier,
      environment: verifier.environment && withoutInMain(verifier.environment),
    }),
  }));
  return { rest: { ...task, environment, steps }, served };
}
