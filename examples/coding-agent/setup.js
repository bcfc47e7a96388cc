// Puts the faulty file in the agent's work folder.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const { file, source } = JSON.parse(readFileSync(process.env.REINS_TASK_FILE, "utf8"));
writeFileSync(join(process.env.REINS_WORKDIR, file), source);
