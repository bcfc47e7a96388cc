import { boolYaml11Tag, loadAll, NOT_RESOLVED, timestampTag, YAML11_SCHEMA, YAMLException } from "js-yaml";
import { RawJson } from "../../../json/raw-json.js";
import { renderJinja } from "./jinja.js";
import { TaskTexts } from "./task-texts.js";

/** The API server takes no larger request. */
const MANIFEST_LENGTH_MAX = 3 * 1024 * 1024;

export interface RenderRequest {
  source: string;
  jobName: string;
  inputJson: string;
}

/** YAML 1.1 as PyYAML reads it, where `y` and `n` are text. So is a date, which JSON has no type for. */
const PYYAML_SCHEMA = YAML11_SCHEMA.withTags(
  {
    ...boolYaml11Tag,
    resolve: (text, ...rest) => (text.length > 1 ? boolYaml11Tag.resolve(text, ...rest) : NOT_RESOLVED),
  },
  { ...timestampTag, resolve: (text) => text },
);

function documentsIn(yaml: string): unknown[] {
  try {
    // With `json`, the last of a repeated key wins.
    return loadAll(yaml, { schema: PYYAML_SCHEMA, json: true });
  } catch (error) {
    if (!(error instanceof YAMLException)) throw error;
    throw new Error(`it renders YAML that is not valid: ${error.message.split("\n")[0]}`);
  }
}

/** The one document that a template gives. It may take any time or memory, so call it through `Renderer`. */
export function renderManifest({ source, jobName, inputJson }: RenderRequest): unknown {
  const texts = new TaskTexts(source);
  const yaml = renderJinja(source, jobName, new RawJson(inputJson), texts);
  requireSmall(yaml);
  const [manifest, ...others] = documentsIn(yaml).filter((document) => document !== null);
  if (manifest === undefined || others.length > 0)
    throw new Error("it must render exactly one YAML document");
  const restored = texts.restore(manifest);
  requireSmall(JSON.stringify(restored));
  return restored;
}

function requireSmall(text: string): void {
  if (text.length > MANIFEST_LENGTH_MAX) throw new Error("it renders more than 3 MiB");
}
