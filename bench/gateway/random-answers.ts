// Made-up answers in vLLM's form, for the suites that record long conversations.

export const tokensOf = (count: number): number[] =>
  Array.from({ length: count }, () => Math.floor(Math.random() * 150_000));

export function choiceOf(
  token_ids: number[],
  textOf: (ids: number[]) => string,
): { message: object; [field: string]: unknown } {
  const content = token_ids.map((id) => ({
    token: textOf([id]),
    logprob: -Math.random(),
    bytes: [...Buffer.from(textOf([id]))],
    top_logprobs: [],
  }));
  const message = { role: "assistant", content: textOf(token_ids) };
  return { message, logprobs: { content }, finish_reason: "stop", token_ids };
}
