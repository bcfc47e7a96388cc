import { execFileSync } from "node:child_process";
import { rmSync } from "node:fs";
import { resolve } from "node:path";
import { keeperFile } from "../src/tree/keeper-path.js";
import { bundleCommand, bundleDashboard } from "./bundle.js";
import { buildKeeper, hasVariant } from "./keeper-build.js";
import { isCurrent, stamp } from "./keeper-stamp.js";
import { provideSqlite } from "./sqlite-for-node-20.js";

provideSqlite();

const output = resolve(keeperFile(process.platform, process.arch));
// Without a keeper, the commands that launch nothing still work.
if (hasVariant(process.platform) && !isCurrent(output, "release") && !isCurrent(output, "local")) {
  buildKeeper({ variant: process.platform, output });
  stamp(output, "local");
}

rmSync("dist", { recursive: true, force: true });
execFileSync(process.execPath, ["node_modules/typescript/bin/tsc", "-p", "tsconfig.build.json"], {
  stdio: "inherit",
});
await Promise.all([bundleCommand(), bundleDashboard()]);
