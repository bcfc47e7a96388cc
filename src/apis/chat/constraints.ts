import type { RawJson } from "../../json/raw-json.js";
import { isPresent, textOf } from "../../json/values.js";

/** vLLM's, SGLang's and llama.cpp's own ways to allow only some tokens. */
const CONSTRAINTS = [
  ...[
    "guided_json",
    "guided_regex",
    "guided_choice",
    "guided_grammar",
    "structured_outputs",
    "structural_tag",
  ],
  ...["json_schema", "regex", "ebnf", "grammar"],
  ...["allowed_token_ids", "bad_words", "logit_bias", "min_tokens", "ignore_eos"],
];
const UNSET = /^(0|false|""|\[\s*\]|\{\s*\})$/;

/** Whether a chat or text completion told the server to force tokens, which then do not come from the policy alone. */
export function isConstrained(request: RawJson | undefined): boolean {
  if (!request) return false;
  const choice = request.get("tool_choice") ?? request.get("function_call");
  const mode = textOf(choice?.get("allowed_tools", "mode") ?? choice);
  const isStrict = (tool: RawJson): boolean => tool.get("function", "strict")?.text === "true";
  return (
    !["", "auto", "none"].includes(mode) ||
    !["", "text"].includes(textOf(request.get("response_format", "type"))) ||
    (mode !== "none" && (request.get("tools")?.elements().some(isStrict) ?? false)) ||
    CONSTRAINTS.map((name) => request.get(name)).some((value) => isPresent(value) && !UNSET.test(value.text))
  );
}
