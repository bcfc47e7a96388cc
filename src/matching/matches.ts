// The built-in checks: how an agent's output is compared with a task's expected answer.
import type { RawJson } from "../json/raw-json.js";
import { choiceIn, letterAlone } from "./choice.js";
import { expectedNumberIn, isSameNumber, numberIn } from "./number.js";

export const MATCH_NAMES = ["exact", "contains", "number", "choice", "judge"] as const;
export type MatchName = (typeof MATCH_NAMES)[number];

const SHOWN_LENGTH_MAX = 70;
/** These scripts put no space between words. */
const SPACED = String.raw`[[\p{L}\p{N}]--[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]]`;
const JOINED = new RegExp(`^${SPACED}{2}$`, "v");

/** The line break stands for the place that is asked about. */
const IN_A_NUMBER = /\d\n[.,]\d|(?:\d[.,]|(?<!\w)-)\n\d/;

interface Matcher {
  /** What an expected answer must hold. */
  needs: string;
  /** The answer in an output, and in what is expected. */
  given(output: string): string | undefined;
  expected(text: string): string | undefined;
  isMatch(given: string, expected: string): boolean;
}

const normalised = (text: string): string => text.normalize("NFKC").toLowerCase().replace(/\s+/g, " ").trim();

/** Without the quotes or emphasis around it, and its full stop. */
function bare(text: string): string {
  const stopless = (it: string): string => it.replace(/(?<=[^.!])[.!]$/, "");
  return stopless(stopless(normalised(text)).replace(/^(\*\*|["'`*])(.+)\1$/, "$2"));
}

/** As whole words, so that "4" is not found in "42" or "4.5", nor "no" in "know". */
function contains(text: string, wanted: string): boolean {
  const isCut = (at: number): boolean =>
    JOINED.test(text.slice(Math.max(0, at - 1), at + 1)) ||
    IN_A_NUMBER.test(`${text.slice(Math.max(0, at - 2), at)}\n${text.slice(at, at + 2)}`);
  for (let at = text.indexOf(wanted); at >= 0; at = text.indexOf(wanted, at + 1))
    if (!isCut(at) && !isCut(at + wanted.length)) return true;
  return false;
}

const isSame = (a: string, b: string): boolean => a === b;
const words = { needs: "some text", expected: (text: string) => bare(text) || undefined };

const MATCHERS: Record<Exclude<MatchName, "judge">, Matcher> = {
  exact: { ...words, given: words.expected, isMatch: isSame },
  contains: { ...words, given: (output) => normalised(output) || undefined, isMatch: contains },
  number: {
    needs: "a plain number",
    given: (output) => numberIn(output)?.text,
    expected: (text) => expectedNumberIn(text)?.text,
    isMatch(given, expected) {
      const [a, b] = [numberIn(given), numberIn(expected)];
      return a !== undefined && b !== undefined && isSameNumber(a, b);
    },
  },
  choice: { needs: "one letter, such as B", given: choiceIn, expected: letterAlone, isMatch: isSame },
};

/** A list holds answers of which any will do. */
const answersIn = (field: RawJson): string[] =>
  (field.kind === "array" ? field.elements() : [field]).map((answer) =>
    ["string", "number", "boolean"].includes(answer.kind) ? answer.asText() : "",
  );

export const shown = (text: string): string =>
  `"${(text.length > SHOWN_LENGTH_MAX ? `…${text.slice(-SHOWN_LENGTH_MAX)}` : text).replace(/\s+/g, " ").replaceAll('"', "'").toWellFormed()}"`;

/** What the field lacks, if no output could be graded against it. */
export function lackOf(match: MatchName, field: RawJson): string | undefined {
  if (match === "judge") return field.kind === "null" || !field.asText().trim() ? "some text" : undefined;
  const { needs, expected } = MATCHERS[match];
  const answers = answersIn(field);
  return answers.length > 0 && answers.every((answer) => expected(answer)) ? undefined : needs;
}

/** What a model says after its reasoning, where that stands in its text. */
export function withoutReasoning(output: string): string {
  const end = output.lastIndexOf("</think>");
  if (end >= 0) return output.slice(end + "</think>".length);
  return output.trimStart().startsWith("<think>") ? "" : output;
}

export interface Grade {
  /** Null if a judge gave none. */
  reward: number | null;
  /** For the check's log. */
  words: string;
}

export function gradeOf(match: keyof typeof MATCHERS, output: string, field: RawJson): Grade {
  const matcher = MATCHERS[match];
  const given = matcher.given(withoutReasoning(output));
  const expected = answersIn(field).flatMap((answer) => matcher.expected(answer) ?? []);
  const isRight = given !== undefined && expected.some((answer) => matcher.isMatch(given, answer));
  const quoted = match === "exact" || match === "contains" ? shown : String;
  const got = given === undefined ? "no answer" : quoted(given);
  return { reward: Number(isRight), words: `expected ${expected.map(quoted).join(" or ")}, got ${got}` };
}
