import type { RawJson } from "../../json/raw-json.js";

/** What a trainer needs to compute the same log probabilities. At a temperature of 1, the two sides are equal. */
export interface Temperature {
  temperature: number | null;
  /** Null for a server that Reins does not know. */
  log_probs_are: "before_temperature" | "after_temperature" | null;
}

/** No server says which it gives, so each is known by a member that only its answers have, and taken at its default. */
export function temperatureOf(request: RawJson, response: RawJson): Temperature {
  const given = request.get("temperature");
  const choice = response.get("choices", 0);
  const isSglang = choice?.get("matched_stop") !== undefined;
  const isLlamaCpp = response.get("timings") !== undefined;
  const isVllm = choice?.get("stop_reason") !== undefined;
  const isAfter = isSglang || (isLlamaCpp && request.get("post_sampling_probs")?.text === "true");
  return {
    temperature: given?.kind === "number" ? Number(given.text) : null,
    log_probs_are: isAfter ? "after_temperature" : isLlamaCpp || isVllm ? "before_temperature" : null,
  };
}
