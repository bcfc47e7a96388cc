import { execFileSync } from "node:child_process";
import { rmSync } from "node:fs";
import { bundleCommand, bundleDashboard } from "./bundle.js";
import { buildKeeper, buildsFor, hasVariant } from "./keeper-build.js";
import { isCurrent, stamp } from "./keeper-stamp.js";
import { provideSqlite } from "./sqlite-for-node-20.js";

provideSqlite();

// Without a keeper, the commands that launch nothing still work.
for (const build of hasVariant(process.platform) ? buildsFor(process.platform, process.arch) : []) {
  if (isCurrent(build.output, "release") || isCurrent(build.output, "local")) continue;
  try {
    buildKeeper(build);
    stamp(build.output, "local");
  } catch (error) {
    if (build.variant !== "sandbox") throw error;
    console.error(
      "Sandboxes will not work. They need a static C library: install glibc-static, or set CC=musl-gcc.",
    );
  }
}

rmSync("dist", { recursive: true, force: true });
execFileSync(process.execPath, ["node_modules/typescript/bin/tsc", "-p", "tsconfig.build.json"], {
  stdio: "inherit",
});
await Promise.all([bundleCommand(), bundleDashboard()]);
