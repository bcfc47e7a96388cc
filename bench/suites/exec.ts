import { execFileSync } from "node:child_process";
import { keeperPath } from "../../src/tree/keeper-path.js";
import { type Figure, sideBySide } from "../figure.js";

// Extra certificates can triple the time that Node takes to start, which would flatter the ratio.
const env = { ...process.env, NODE_EXTRA_CA_CERTS: undefined };

const timeNode = (args: string[]) => async (): Promise<number> => {
  const startedAt = performance.now();
  execFileSync(process.execPath, args, { stdio: "ignore", env });
  return performance.now() - startedAt;
};

export async function* measure(): AsyncIterable<Figure> {
  const ms = await sideBySide(61, {
    reins: timeNode(["dist/cli/main.js", "exec", "--", "true"]),
    node: timeNode(["-e", "0"]),
    floor: timeNode(["-e", 'require("child_process").spawn("true", { stdio: "inherit" })']),
    keeper: timeNode(["bench/programs/bare-keeper.cjs", keeperPath()]),
  });
  yield {
    name: "`reins exec -- true` over `node -e 0`",
    value: ms.reins / ms.node,
    detail: `${ms.reins.toFixed(1)} and ${ms.node.toFixed(1)} ms`,
  };
  yield {
    name: "One bare child_process.spawn over `node -e 0`",
    value: ms.floor / ms.node,
    detail: `${ms.floor.toFixed(1)} ms`,
  };
  yield {
    name: "A bare script that asks a keeper to run it, over `node -e 0`",
    value: ms.keeper / ms.node,
    detail: `${ms.keeper.toFixed(1)} ms`,
  };
}
