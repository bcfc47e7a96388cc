import { randomUUID } from "node:crypto";

/** Means the same wherever it stands in YAML, quoted or not. */
const HARMLESS = /^(?:-{0,2}\w|[./])(?:[\w./@+= -]|:(?=[\w/]))*$|^$/;
const STAND_IN = /text[\da-f]{32}n\d+n/g;
const EXPANDED_FIELDS = ["value", "command", "args"];

/**
 * Keeps a task's text from being read as anything else. YAML could take it for structure, so it goes through
 * the parser as a stand-in. A kubelet expands `$(NAME)` and `$$` in variables and commands, so there it is escaped.
 */
export class TaskTexts {
  readonly #prefix = `text${randomUUID().replaceAll("-", "")}`;
  readonly #shielded = new Map<string, string>();
  readonly #quoted = new Set<string>();
  readonly #withDollars = new Set<string>();

  constructor(private readonly source: string) {}

  /** For text that is printed as it is. */
  readonly shield = (text: string): string => {
    if (HARMLESS.test(text) || this.#quoted.has(text) || this.source.includes(text)) return text;
    this.#notice(text);
    const standIn = `${this.#prefix}n${this.#shielded.size}n`;
    this.#shielded.set(standIn, text);
    return standIn;
  };

  /** For text that a filter has made safe for YAML, with what it made. */
  quoted(text: string, yaml: string): string {
    this.#notice(text);
    this.#quoted.add(yaml);
    return yaml;
  }

  /** The parsed manifest, with each text in its place. */
  restore(manifest: unknown): unknown {
    const unshield = (text: string): string =>
      text.replace(STAND_IN, (standIn) => this.#shielded.get(standIn) ?? standIn);
    const walk = (value: unknown, field: string): unknown => {
      if (Array.isArray(value)) return value.map((element) => walk(element, field));
      if (typeof value === "string") {
        return EXPANDED_FIELDS.includes(field) ? this.#escapeDollars(unshield(value)) : unshield(value);
      }
      if (typeof value !== "object" || value === null) return value;
      return Object.fromEntries(
        Object.entries(value).map(([key, member]) => [unshield(key), walk(member, key)]),
      );
    };
    return walk(manifest, "");
  }

  #notice(text: string): void {
    if (text.includes("$") && !this.source.includes(text)) this.#withDollars.add(text);
  }

  #escapeDollars(value: string): string {
    const texts = [...this.#withDollars].filter((text) => value.includes(text));
    if (texts.length === 0) return value;
    const [longest = ""] = texts.sort((a, b) => b.length - a.length);
    const around = value.split(longest).map((part) => this.#escapeDollars(part));
    return around.join(unexpandable(longest, (name) => this.source.includes(`name: ${name}`)));
  }
}

/** Text that a kubelet turns back into `text`. What it would leave alone anyway is left alone. */
export function unexpandable(text: string, isDeclared = (_name: string): boolean => false): string {
  const names = Array.from(text.matchAll(/\$\(([\w.-]+)\)/g), ([, name = ""]) => name);
  const isExpanded =
    text.includes("$$") || names.some((name) => name === name.toUpperCase() || isDeclared(name));
  return isExpanded ? text.split("$").join("$$") : text;
}
