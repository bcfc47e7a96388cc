// Finds the letter that a text gives as its choice.
import { boxedIn } from "./number.js";

const ALONE = /^\W{0,9}([A-Za-z])\W{0,9}$/;
const STATED =
  /\b(?:answer|choice|option)(?: is| would be)?[\s:*]{1,9}(?:(?:option|choice) )?[*("'$[]{0,4}([a-z])(?![\p{L}\p{N}'’-])(?=(.{0,12}))/giu;
const IS_AN_ANSWER = /^answer|^\w+(?: is| would be|\**:)/i;
const OPENING = /^[*(\s]{0,9}([A-Z])\*{0,2}[).:](?:\s|\*)/gm;
const STANDING = /(?<![\p{L}\p{N}'’.-])([A-Z])(?![\p{L}\p{N}'’-]|\.\p{L})/gu;
const HEDGE = /^[)*]{0,3}(?: or | and |, ?| ?\/ ?)[(*]{0,3}[A-Z](?![\p{L}\p{N}'’]| \p{Ll})/u;

/** For an expected answer, such as `B` or `(b)`. */
export const letterAlone = (text: string): string | undefined => ALONE.exec(text)?.[1]?.toUpperCase();

/** The boxed letter, or the last that is stated as the answer, or else the only one that it names. Several are none. */
export function choiceIn(text: string): string | undefined {
  const boxed = boxedIn(text)?.replace(/\\\w+/g, "");
  const alone = letterAlone(boxed ?? text.trim());
  if (alone) return alone;
  const stated = [...text.matchAll(STATED)].findLast(
    ([whole, letter = "", rest = ""]) => IS_AN_ANSWER.test(whole) && !isWord(letter, rest),
  );
  if (stated) return HEDGE.test(stated[2] ?? "") ? undefined : stated[1]?.toUpperCase();
  const lastLine = letterAlone(text.slice(text.trimEnd().lastIndexOf("\n") + 1).trim());
  return lastLine ?? soleOf(Array.from(text.matchAll(OPENING), ([, letter = ""]) => letter)) ?? named(text);
}

/** "A" and "I" are also words, and so is a small letter before another word. */
const isWord = (letter: string, rest: string): boolean =>
  /[AIa-z]/.test(letter) && /^ (?!is\b|because\b|since\b|or\b|and\b)\p{L}/u.test(rest);

const soleOf = (letters: readonly string[]): string | undefined =>
  new Set(letters).size === 1 ? letters[0] : undefined;

function named(text: string): string | undefined {
  const letters: string[] = [];
  for (const { 1: letter = "", index } of text.matchAll(STANDING))
    if (!isWord(letter, text.slice(index + 1, index + 13))) letters.push(letter);
  return soleOf(letters);
}
