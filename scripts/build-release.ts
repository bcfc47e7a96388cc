import { buildKeeper, RELEASE_BUILDS } from "./keeper-build.js";
import { isCurrent, stamp } from "./keeper-stamp.js";

for (const build of RELEASE_BUILDS.filter(({ output }) => !isCurrent(output, "release"))) {
  console.error(`Building ${build.output}`);
  buildKeeper(build);
  stamp(build.output, "release");
}
