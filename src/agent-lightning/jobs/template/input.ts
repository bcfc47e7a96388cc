import { pythonDumps } from "../../../json/python-json.js";
import { RawJson } from "../../../json/raw-json.js";
import { pythonStr } from "./python-repr.js";

/** Gives the code for a text, which reaches the template beside it and so needs no quoting. */
export type StringCode = (text: string) => string;

/** The input as code, which unlike a JavaScript value keeps `2.0` apart from `2`. */
export function literalOf(value: RawJson, string: StringCode): string {
  const literal = (inner: RawJson): string => literalOf(inner, string);
  switch (value.kind) {
    case "object":
      return `{ ${Array.from(value.members(), ([key, member]) => `${string(key)}: ${literal(member)}`).join(", ")} }`;
    case "array":
      return `[${value.elements().map(literal).join(", ")}]`;
    case "string":
      return string(value.asText());
    case "number":
      // What MiniJinja has no number for still prints as it should.
      return /^-?\d{38}|N|I/.test(pythonDumps(value)) ? string(pythonStr(value)) : pythonDumps(value);
    default:
      return value.kind === "null" ? "none" : value.text;
  }
}

/** MiniJinja sorts keys. This defines `__keys` and `__items`, which give an object's in the order of the input. */
export function orderTablesOf(input: RawJson, string: StringCode): string {
  const [keysTable, itemsTable]: [string[], string[]] = [[], []];
  const visit = (value: RawJson, path: string): void => {
    const members = Array.from(value.members(), ([name, member]) => ({ name, key: string(name), member }));
    if (members.some(({ name }, at) => name < (members[at - 1]?.name ?? ""))) {
      keysTable.push(`${path}: [${members.map(({ key }) => key)}]`);
      itemsTable.push(`${path}: [${members.map(({ key }) => `[${key}, ${path}[${key}]]`)}]`);
    }
    for (const { key, member } of members) visit(member, `${path}[${key}]`);
    for (const [index, element] of value.elements().entries()) visit(element, `${path}[${index}]`);
  };
  visit(input, "input");
  return `{% set __keys = { ${keysTable} } %}{% set __items = { ${itemsTable} } %}`;
}

/** Reads MiniJinja's JSON, giving an object the order that its keys have in the input. */
export function inInputOrder(input: RawJson): (json: string) => RawJson {
  const orders = new Map<string, string[]>();
  const signatureOf = (keys: string[]): string => JSON.stringify(keys.toSorted());
  const learn = (value: RawJson): void => {
    const members = value.members();
    if (members.size > 1) orders.set(signatureOf([...members.keys()]), [...members.keys()]);
    for (const child of [...members.values(), ...value.elements()]) learn(child);
  };
  const reorder = (value: RawJson | undefined): unknown => {
    if (value?.kind !== "object") return value?.kind === "array" ? value.elements().map(reorder) : value;
    const members = value.members();
    if (members.size > 1 && orders.size === 0) learn(input);
    const keys = orders.get(signatureOf([...members.keys()])) ?? [...members.keys()];
    return new Map(keys.map((key) => [key, reorder(members.get(key))]));
  };
  return (json) => RawJson.of(reorder(new RawJson(json)));
}
