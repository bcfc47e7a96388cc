// `--image '{{field}}'`. A task is someone else's text, so it can name only an image in a registry, or a file in a
// folder that the user named.
import { resolve } from "node:path";
import type { RawJson } from "../../json/raw-json.js";
import { bracedIn, fillPlaceholders } from "../../recipe/placeholders.js";
import type { TaskImage } from "../../sandboxes/images/task-images.js";
import { InfrastructureError } from "../../scoring/infrastructure-error.js";

const FILE_NAME = /^[\w][\w.+-]*$/;

export const namesTaskImages = (image: string | undefined): boolean => bracedIn(image ?? "").length > 0;

export function imageOfTask(template: string, folder: string, task: RawJson): TaskImage {
  const name = fillPlaceholders(template, task);
  if (!/^\.{0,2}\//.test(template)) return { reference: name.trim() };
  const unfit = bracedIn(template).find((field) => !FILE_NAME.test(fillPlaceholders(`{{${field}}}`, task)));
  if (unfit === undefined) return { name, path: resolve(folder, name) };
  throw new InfrastructureError(
    "image_failed",
    `The image ${name} could not be had: in a path, {{${unfit}}} must be one plain name`,
  );
}
