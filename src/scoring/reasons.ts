/** The server refused the request for what it held, so the agent could have done otherwise. */
export const REQUEST_FAULTS = ["context_overflow", "request_filtered", "request_invalid"] as const;

/** A call ended without a whole answer, and no other request would have fared better. */
export const MODEL_FAULTS = [
  "model_unreachable",
  "model_not_found",
  "model_key_refused",
  "model_no_credit",
  "model_rate_limited",
  "model_redirected",
  "model_error",
  "model_cut_short",
  "model_stalled",
  "model_held",
  "model_paused",
  "token_budget",
  "call_not_recorded",
  "call_not_translated",
  "gateway_lost",
  "gateway_slow",
  "no_token_ids",
] as const;

/** What went wrong around an agent, as its runner saw it. */
export const INFRASTRUCTURE_FAULTS = [
  "cancelled",
  "shutdown",
  "controller_lost",
  "agent_lost",
  "agent_not_started",
  "agent_needs_login",
  "session_not_opened",
  "sandbox_failed",
  "image_failed",
  "setup_failed",
  "check_not_started",
  "check_lost",
  "check_offline",
  "disk_full",
  "reins_stalled",
  "id_reused",
  "grader_changed",
  "not_saved",
  "no_score_before",
  "no_model_call",
] as const;

/** Reins itself was stopped or lost. A resume repeats these, so they are neither finished nor failed. */
export const CUT_SHORT = ["shutdown", "controller_lost"] as const;

/** How an agent can fail by itself. */
export const AGENT_FAILURES = [
  "agent_exit",
  "agent_signal",
  "agent_timeout",
  "agent_memory",
  "agent_processes",
  "agent_disk",
  "agent_stopped_early",
  "agent_protocol",
  "agent_tampered",
  "agent_failed",
] as const;

/** A check ended in a way that the agent's work could have caused, and so could a loaded host or a missing tool. */
export const CHECK_FAILURES = [
  "check_timeout",
  "check_killed",
  "check_memory",
  "check_not_runnable",
  "check_no_reward",
] as const;

export const REASONS = [
  ...INFRASTRUCTURE_FAULTS,
  ...AGENT_FAILURES,
  ...CHECK_FAILURES,
  ...MODEL_FAULTS,
  ...REQUEST_FAULTS,
  "max_calls",
  "max_tokens",
  "check_broken",
  "judge_failed",
  "cleanup_unconfirmed",
] as const;

/** Why a rollout failed. These are stable: programs match on them. */
export type Reason = (typeof REASONS)[number];
export type InfrastructureFault = (typeof INFRASTRUCTURE_FAULTS)[number];

export const isAmong = <Code extends string>(codes: readonly Code[], code: string | null): code is Code =>
  codes.includes(code as Code);

export const REASON_WORDS: Record<Reason, string> = {
  cancelled: "cancelled",
  shutdown: "interrupted",
  controller_lost: "its controller died",
  agent_lost: "whatever was watching the agent died",
  agent_not_started: "the agent could not be started",
  agent_needs_login: "the agent wants a login",
  session_not_opened: "the agent's session never opened",
  sandbox_failed: "its sandbox could not be made",
  image_failed: "its image could not be pulled or built",
  setup_failed: "setup failed",
  check_not_started: "the check could not be started",
  check_lost: "whatever was watching the check died",
  check_offline: "the check needed a host that it could not reach",
  disk_full: "a disk was full",
  reins_stalled: "Reins was held up",
  id_reused: "its id was launched before",
  grader_changed: "a file of its recipe was edited",
  not_saved: "what the check needs was not saved",
  no_score_before: "it had no score in the run that was regraded",
  no_model_call: "every agent of its run failed before its first model call",
  agent_exit: "the agent exited with an error",
  agent_signal: "the agent died of a signal",
  agent_timeout: "the agent timed out",
  agent_memory: "the agent went over its memory limit",
  agent_processes: "the agent went over its limit on processes",
  agent_disk: "the agent went over its limit on disk space",
  agent_stopped_early: "the agent stopped before the end of its turn",
  agent_protocol: "the agent broke the protocol",
  agent_tampered: "the agent tampered with its check",
  agent_failed: "the agent failed",
  check_timeout: "the check timed out",
  check_killed: "the check was killed",
  check_memory: "the check went over its memory limit",
  check_not_runnable: "the check could not run a program",
  check_no_reward: "the verifier wrote no reward",
  model_unreachable: "the model server could not be reached",
  model_not_found: "the model server does not know that model or route",
  model_key_refused: "the model server refused its key",
  model_no_credit: "the model's account has no credit",
  model_rate_limited: "the model server limited the rate",
  model_redirected: "the model server answered with a redirect",
  model_error: "the model server failed",
  model_cut_short: "the model's answer was cut short",
  model_stalled: "the model server fell silent",
  model_held: "its time went on waiting for a turn at the model",
  model_paused: "the proxy was paused",
  token_budget: "the run's token budget was spent",
  call_not_recorded: "a model call could not be recorded",
  call_not_translated: "a model call could not be translated",
  gateway_lost: "its gateway was out of reach, so a model call may have been lost",
  gateway_slow: "it gave up a model call that Reins was too busy to serve",
  no_token_ids: "the model server gave no token ids, which --train needs",
  context_overflow: "its prompt outgrew the model's context",
  request_filtered: "the model server filtered its request",
  request_invalid: "the model server found its request invalid",
  max_calls: "it reached its cap on model calls",
  max_tokens: "it reached its cap on tokens",
  check_broken: "the check is broken",
  judge_failed: "the judge model failed",
  cleanup_unconfirmed: "cleanup not confirmed",
};

/** A rollout stored by an earlier release may have a sentence in place of a code. */
export const reasonInWords = (reason: string): string =>
  isAmong(REASONS, reason) ? REASON_WORDS[reason] : reason;
