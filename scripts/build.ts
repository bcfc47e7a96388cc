import { execFileSync } from "node:child_process";
import { chmodSync, rmSync } from "node:fs";
import { keeperFile } from "../src/tree/keeper-path.js";
import { buildKeeper } from "./keeper-build.js";

buildKeeper({ variant: "linux", output: keeperFile(process.platform, process.arch) });
rmSync("dist", { recursive: true, force: true });
execFileSync(process.execPath, ["node_modules/typescript/bin/tsc", "-p", "tsconfig.build.json"], {
  stdio: "inherit",
});
chmodSync("dist/cli/main.js", 0o755);
