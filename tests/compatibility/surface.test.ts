// What is released must keep working. A line may be added to these snapshots, but never changed or removed.
import { readdirSync, readFileSync } from "node:fs";
import { Command } from "commander";
import { expect, test } from "vitest";
import { startServe } from "../support/gateway.js";

const lines = (items) => `${items.sort().join("\n")}\n`;

test("the package's exports", async () => {
  const found = [];
  for (const [entry, { types }] of Object.entries(JSON.parse(readFileSync("package.json", "utf8")).exports)) {
    if (!types) continue;
    const values = await import(new URL(`../../${types.replace(".d.ts", ".js")}`, import.meta.url));
    for (const [, names] of readFileSync(types, "utf8").matchAll(/export (?:type )?\{([^}]*)\}/g)) {
      for (const name of names.match(/\b(?!type\b)\w+/g)) {
        found.push(`reins${entry.slice(1)} ${name in values ? name : `${name} (type)`}`);
      }
    }
  }
  await expect(lines(found)).toMatchFileSnapshot("surface/exports.txt");
});

test("the commands' arguments and flags", async () => {
  const describe = (command, name) => [
    [
      name,
      ...command.registeredArguments.map((each) => (each.required ? `<${each.name()}>` : `[${each.name()}]`)),
    ].join(" "),
    ...command.options.map(({ flags, envVar, argChoices }) =>
      [name, flags, argChoices?.join("|"), envVar].filter(Boolean).join(" "),
    ),
    ...command.commands.flatMap((below) => describe(below, `${name} ${below.name()}`)),
  ];
  const found = [];
  for (const name of readdirSync("src/cli/commands").map((file) => file.replace(".ts", ""))) {
    const command = new Command().enablePositionalOptions().command(name);
    (await import(`../../src/cli/commands/${name}.ts`)).define(command);
    found.push(...describe(command, name));
  }
  await expect(lines(found)).toMatchFileSnapshot("surface/flags.txt");
});

test("the gateway's routes", async () => {
  const { paths } = (await (await startServe()).send("GET", "/openapi.json")).json();
  const found = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, { parameters = [] }]) => {
      const query = parameters.filter((each) => each.in === "query").map(({ name }) => `?${name}`);
      return [path, method.toUpperCase(), ...query].join(" ");
    }),
  );
  await expect(lines(found)).toMatchFileSnapshot("surface/routes.txt");
});
