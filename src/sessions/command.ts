import { basename, extname, resolve } from "node:path";
import { isFile } from "../tree/is-file.js";

/**
 * An ACP agent starts in its session's folder, since many act on their own working directory. So that
 * `./agent` and `node agent.js` still mean what their user meant, a word that names a file here is made absolute.
 */
export function fromCallersFolder(command: readonly string[], folder = "."): string[] {
  return command.map((word, position) => {
    const looksLikePath = basename(word) !== word || (position > 0 && extname(word) !== "");
    return looksLikePath && isFile(resolve(folder, word)) ? resolve(folder, word) : word;
  });
}
