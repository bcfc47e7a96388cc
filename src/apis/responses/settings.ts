import type { RawJson } from "../../json/raw-json.js";
import { textOf } from "../../json/values.js";
import {
  effortOf,
  flatName,
  namedTool,
  otherMembers,
  refuse,
  refuseMembers,
  schemaFormat,
  withOthers,
} from "../translation.js";

/** Each needs a server that remembers. */
const REFUSED = [
  "previous_response_id",
  "conversation",
  "prompt",
  "background",
  "context_management",
  "top_logprobs",
];
/** They steer OpenAI's own service, and change nothing that a model reads or writes. */
const IGNORED = [
  "store",
  "include",
  "metadata",
  "client_metadata",
  "service_tier",
  "prompt_cache_key",
  "prompt_cache_retention",
  "safety_identifier",
  "stream_options",
  "max_tool_calls",
];
const READ = [
  "model",
  "instructions",
  "input",
  "tools",
  "tool_choice",
  "max_output_tokens",
  "reasoning",
  "text",
  "truncation",
];

/** `temperature`, `top_p`, `parallel_tool_calls` and `stream` keep their names. */
export function settingsOf(asked: RawJson): [string, unknown][] {
  refuseMembers(asked, REFUSED);
  if (asked.get("truncation")?.text === '"auto"') refuse('"truncation": "auto"');
  const settings = {
    max_tokens: asked.get("max_output_tokens"),
    tool_choice: choiceOf(asked.get("tool_choice")),
    reasoning_effort: effortOf(asked.get("reasoning", "effort")),
    verbosity: asked.get("text", "verbosity"),
    response_format: formatOf(asked.get("text", "format")),
  };
  return withOthers(settings, otherMembers(asked, [...READ, ...IGNORED, ...REFUSED]));
}

function choiceOf(choice: RawJson | undefined): unknown {
  if (choice?.kind !== "object") return choice;
  return choice.get("name")
    ? namedTool(flatName({ name: textOf(choice.get("name")), namespace: textOf(choice.get("namespace")) }))
    : refuse(`the tool_choice ${choice.get("type")?.text}`);
}

function formatOf(format: RawJson | undefined): unknown {
  if (format?.get("type")?.text === '"text"') return undefined;
  if (!format?.get("schema")) return format;
  return schemaFormat(format.get("schema"), Object.fromEntries(otherMembers(format, ["type", "schema"])));
}
