import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { availableParallelism, cpus, release, type } from "node:os";
import { formatFigure, type Suite } from "./figure.js";

const names = readdirSync(new URL("suites", import.meta.url)).map((file) => file.replace(/\.ts$/, ""));
const asked = process.argv.slice(2);
const unknown = asked.find((name) => !names.includes(name));
if (unknown !== undefined) {
  console.error(`There is no benchmark "${unknown}". Choose from: ${names.join(", ")}.`);
  process.exit(2);
}

const [only] = asked;
if (only !== undefined && asked.length === 1) {
  const { measure }: Suite = await import(`./suites/${only}.js`);
  const machine = `${availableParallelism()} x ${cpus()[0]?.model}, ${type()} ${release()}`;
  console.log(`\n${only} (${machine}, Node ${process.version})`);
  for await (const figure of measure()) console.log(`  ${formatFigure(figure)}`);
} else {
  // A process each, because the heap that one suite leaves would slow the next one's peer.
  for (const name of asked.length > 0 ? asked : names)
    execFileSync(process.execPath, [...process.execArgv, import.meta.filename, name], { stdio: "inherit" });
}
