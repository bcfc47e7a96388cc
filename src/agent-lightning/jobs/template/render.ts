import { parseAllDocuments, type ScalarTag, type Tags } from "yaml";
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

/** YAML 1.1 as PyYAML reads it, where `y`, `n` and `1e3` are text. So is a date, which JSON has no type for. */
function asPyYaml(tags: Tags): Tags {
  return (tags as ScalarTag[])
    .filter(({ tag }) => !tag.endsWith(":timestamp"))
    .map((scalar) => {
      const { test, tag, format } = scalar;
      if (test && tag.endsWith(":bool")) return { ...scalar, test: new RegExp(`(?=..)${test.source}`) };
      if (test && format === "EXP")
        return { ...scalar, test: new RegExp(`(?=.*\\..*[eE][-+])${test.source}`) };
      return scalar;
    });
}

/** The one document that a template gives. It may take any time or memory, so call it through `Renderer`. */
export function renderManifest({ source, jobName, inputJson }: RenderRequest): unknown {
  const texts = new TaskTexts(source);
  const yaml = renderJinja(source, jobName, new RawJson(inputJson), texts);
  requireSmall(yaml);
  const options = { version: "1.1", uniqueKeys: false, customTags: asPyYaml, logLevel: "error" } as const;
  const documents = parseAllDocuments(yaml, options).map((document) => {
    const [error] = document.errors;
    if (error) throw new Error(`it renders YAML that is not valid: ${error.message.split("\n")[0]}`);
    return document.toJS();
  });
  const [manifest, ...others] = documents.filter((document) => document !== null);
  if (manifest === undefined || others.length > 0)
    throw new Error("it must render exactly one YAML document");
  const restored = texts.restore(manifest);
  requireSmall(JSON.stringify(restored));
  return restored;
}

function requireSmall(text: string): void {
  if (text.length > MANIFEST_LENGTH_MAX) throw new Error("it renders more than 3 MiB");
}
