import { statSync } from "node:fs";
import { attempt } from "../scope/attempt.js";

/** False also if the path is out of reach. */
export const isFile = (path: string): boolean => attempt(() => statSync(path).isFile()) ?? false;
