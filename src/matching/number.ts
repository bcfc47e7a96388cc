// Finds the number that a text gives as its answer. Every pattern takes linear time, since an agent writes the text.

const DECIMAL = String.raw`(?:\d{1,400}(?:,\d{3}(?!\d)){0,130}(?:\.\d{1,400})?|\.\d{1,400})(?:e[-+]?\d{1,3}(?!\d))?`;
const SIGN = String.raw`(?:(?<![\w)])-[$€£]?)?`;
const NUMBER = new RegExp(`${SIGN}${DECIMAL}(?:/${DECIMAL})?`, "gi");
/** A number that is only a part of an expression, as in `2\pi` or `\sqrt{2}`, is not the answer. */
const BEFORE_A_PART = /(?:\\sqrt|√|\^|\\frac|\})[{(]?$/;
const AFTER_A_PART = /^(?: ?(?:\\sqrt|\\pi|[√π])|\^(?!\{?\\circ)|\}\{|[xyz]\b)/;
/** "#### Step 1", "#### 2. Add them" and "#### Solution" are Markdown headings. */
const HASHES =
  /(?<!#)####(?![ *]{0,9}(?:Step|Part|\d{1,3}\. {1,9}\S))(?=[^\d\n]{0,40}\d|[ *]{0,9}(?:final )?(?:answer|\n))/i;
const ANSWER_LINE = /^[ *#]{0,9}(?:final )?answer\*{0,2}:/gim;
const NEXT_QUESTION = /^[ *]{0,9}(?:Question|Q|Problem)(?: \d{1,9})?:/gm;
/** A formula that failed leaves digits that are no answer, as in `#DIV/0!` or LibreOffice's `Err:502`. */
const SPREADSHEET_ERROR = /^(?:#[^\s\d#]{1,20}0!|(?:Err|Fehler):[57]\d\d)$/u;
const MARKED_LENGTH_MAX = 400;

/** Exact, so that long integers differ and `0.5` is `1/2`. */
export interface Rational {
  text: string;
  numerator: bigint;
  denominator: bigint;
}

export const isSameNumber = (a: Rational, b: Rational): boolean =>
  a.numerator * b.denominator === b.numerator * a.denominator;

/** The first number after "####". Without that mark, the boxed one, the one after "Answer:", or else the last. */
export function numberIn(solution: string): Rational | undefined {
  const text = withoutInventedQuestions(solution)
    .replace(/[−–﹣－]/g, "-")
    .replaceAll("\\$", "$")
    .replace(/(?<=\d)(?:\{,\}|,?\\[,!]|[\u00a0\u2009\u202f])(?=\d{3})/g, ",")
    .replace(/\\[dt]?frac\{(-?[\d.]{1,400})\}\{([\d.]{1,400})\}/g, "$1/$2");
  const afterHashes = after(text, HASHES.exec(text));
  if (/\d/.test(afterHashes)) return firstIn(afterHashes);
  const boxed = boxedIn(text);
  if (boxed !== undefined) return soleIn(boxed.slice(boxed.lastIndexOf("=") + 1));
  const [line = ""] = after(text, [...text.matchAll(ANSWER_LINE)].at(-1))
    .trimStart()
    .split("\n");
  if (/\d/.test(line)) return firstIn(line.replace(/^[^(]*=/, ""));
  let last: RegExpExecArray | undefined;
  for (last of text.matchAll(NUMBER));
  return last && rationalAt(last);
}

/** An expected answer is a number with a few words around it, or a worked solution that has several lines or a mark. */
export function expectedNumberIn(text: string): Rational | undefined {
  if (SPREADSHEET_ERROR.test(text.trim())) return undefined;
  const isWorked = /####|\\boxed|\n/.test(text.trim());
  return numberIn(isWorked ? text : `\\boxed{${text}}`);
}

/** What the last `\boxed{…}` holds. */
export function boxedIn(text: string): string | undefined {
  const at = text.lastIndexOf("\\boxed{");
  if (at < 0) return undefined;
  const inside = text.slice(at + "\\boxed{".length).slice(0, MARKED_LENGTH_MAX);
  let depth = 1;
  const end = inside.split("").findIndex((letter) => {
    depth += Number(letter === "{") - Number(letter === "}");
    return depth === 0;
  });
  return end < 0 ? inside : inside.slice(0, end);
}

/** A model that does not stop goes on to invent the next question. */
function withoutInventedQuestions(text: string): string {
  const firstDigit = text.search(/\d/);
  for (const { index } of text.matchAll(NEXT_QUESTION))
    if (index > firstDigit && firstDigit >= 0) return text.slice(0, index);
  return text;
}

const after = (text: string, mark: RegExpExecArray | null | undefined): string =>
  mark ? text.slice(mark.index + mark[0].length).slice(0, MARKED_LENGTH_MAX) : "";

function firstIn(text: string): Rational | undefined {
  const [first] = text.matchAll(NUMBER);
  return first && rationalAt(first);
}

/** A box with several numbers holds a list or an expression. A unit may have a power. */
function soleIn(boxed: string): Rational | undefined {
  const [first, second] = boxed.replace(/\\(?:text|mathrm)\{[^{}\d]*\}(?:\^\d)?/g, "").matchAll(NUMBER);
  return first && !second ? rationalAt(first) : undefined;
}

function rationalAt({ 0: text, index, input }: RegExpExecArray): Rational | undefined {
  const end = index + text.length;
  if (BEFORE_A_PART.test(input.slice(Math.max(0, index - 6), index))) return undefined;
  if (AFTER_A_PART.test(input.slice(end, end + 8))) return undefined;
  const [above, below] = text.split("/").map(decimalOf);
  if (!above || below?.[0] === 0n) return undefined;
  return { text, numerator: above[0] * (below?.[1] ?? 1n), denominator: above[1] * (below?.[0] ?? 1n) };
}

function decimalOf(text: string): [numerator: bigint, denominator: bigint] {
  const [digits = "", exponent = "0"] = text.replace(/[,$€£]/g, "").split(/e/i);
  const [whole = "", fraction = ""] = digits.split(".");
  const power = BigInt(Number(exponent) - fraction.length);
  const value = BigInt(whole + fraction);
  return power < 0n ? [value, 10n ** -power] : [value * 10n ** power, 1n];
}
