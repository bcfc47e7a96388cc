import type { RawJson } from "../../json/raw-json.js";
import { textOf } from "../../json/values.js";
import {
  effortOf,
  namedTool,
  otherMembers,
  refuse,
  refuseMembers,
  schemaFormat,
  withOthers,
} from "../translation.js";

const REFUSED = ["mcp_servers", "container"];
/** They steer Anthropic's own service, and change nothing that a model reads or writes. */
const IGNORED = ["metadata", "service_tier", "cache_control", "inference_geo", "speed"];
const READ = [
  "model",
  "system",
  "messages",
  "tools",
  "tool_choice",
  "stop_sequences",
  "thinking",
  "output_config",
  "output_format",
  "context_management",
];

/** `max_tokens`, `temperature`, `top_p`, `top_k` and `stream` keep their names. */
export function settingsOf(asked: RawJson): [string, unknown][] {
  refuseMembers(asked, REFUSED);
  for (const edit of asked.get("context_management", "edits")?.elements() ?? []) {
    if (edit.get("keep")?.text !== '"all"') refuse(`the context_management edit ${edit.get("type")?.text}`);
  }
  const choice = asked.get("tool_choice");
  const choiceType = textOf(choice?.get("type"));
  const schema = asked.get("output_config", "format", "schema") ?? asked.get("output_format", "schema");
  const settings = {
    stop: asked.get("stop_sequences"),
    tool_choice:
      choiceType === "tool"
        ? namedTool(choice?.get("name"))
        : choiceType === "any"
          ? "required"
          : choiceType || undefined,
    parallel_tool_calls: choice?.get("disable_parallel_tool_use")?.text === "true" ? false : undefined,
    reasoning_effort:
      asked.get("thinking", "type")?.text === '"disabled"'
        ? "none"
        : effortOf(asked.get("output_config", "effort"), asked.get("thinking", "budget_tokens")),
    response_format: schema && schemaFormat(schema),
  };
  return withOthers(settings, otherMembers(asked, [...READ, ...IGNORED, ...REFUSED]));
}
