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

console.log(
  `${availableParallelism()} x ${cpus()[0]?.model}, ${type()} ${release()}, Node ${process.version}`,
);
for (const name of asked.length > 0 ? asked : names) {
  const { measure }: Suite = await import(`./suites/${name}.js`);
  console.log(`\n${name}`);
  for await (const figure of measure()) console.log(`  ${formatFigure(figure)}`);
}
