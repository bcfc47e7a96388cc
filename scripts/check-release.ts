import { RELEASE_BUILDS } from "./keeper-build.js";
import { isCurrent } from "./keeper-stamp.js";

const lacking = RELEASE_BUILDS.map(({ output }) => output).filter((output) => !isCurrent(output, "release"));
if (lacking.length > 0) {
  console.error(
    `A release needs all six keepers. Missing, stale or not portable:\n  ${lacking.join("\n  ")}`,
  );
  console.error("Run `npm run build:release`, which needs zig.");
  process.exit(1);
}
