import { parseAllDocuments, visit } from "yaml";
import { RawJson } from "../json/raw-json.js";
import { TaskFileError } from "./task-text.js";

/** Enough for every task of a file to share an anchor, and too few for anchors that multiply each other. */
const ALIASES_MAX = 10_000;
const JSON_NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?$/i;

/** Each document as JSON. It is YAML 1.2 whatever the file says, so `no` is a word. */
export function yamlDocuments(text: string): RawJson[] {
  const options = { schema: "core", merge: true, stringKeys: true, resolveKnownTags: false } as const;
  try {
    return parseAllDocuments(text, options).flatMap((document) => {
      if (document.errors[0]) throw document.errors[0];
      visit(document, {
        Scalar(_, scalar) {
          // Digits stay as written. What JSON cannot spell, such as 007, was more likely a name than a number.
          const { value, source = "" } = scalar;
          if (typeof value === "number")
            scalar.value = JSON_NUMBER.test(source) ? new RawJson(source) : source;
        },
      });
      const value = document.toJS({ mapAsMap: true, maxAliasCount: ALIASES_MAX });
      return value === null ? [] : [RawJson.of(value)];
    });
  } catch (cause) {
    const [reason = ""] = (cause as Error).message.split("\n");
    throw new TaskFileError(`is not valid YAML (${reason.replace(/:$/, "")})`, { cause });
  }
}
