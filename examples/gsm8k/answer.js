// Finds the number that a solution gives as its answer.
const NUMBER = /(?:(?<![\w)])-\$?)?(?:\d+(?:,\d{3}(?!\d))*(?:\.\d+)?|\.\d+)/g;

/** The first number after "####". Without that mark, the boxed one, or else the last. NaN if there is none. */
export function answerIn(solution) {
  const text = solution
    // A model that does not stop goes on to invent the next question.
    .split(/(?<=\d[^\n]*\n\s*)\**(?:Question|Q|Problem)(?: \d+)?:/)[0]
    .replace(/[−–﹣－]/g, "-")
    .replaceAll("\\$", "$")
    .replace(/(?<=\d)(?:\{,\}|,?\\[,!]|[\u00a0\u2009\u202f])(?=\d{3})/g, ",");
  // "#### Step 1" is a Markdown heading.
  const marked =
    /####(?![ *]*(?:Step|Part|\d+\. +\S))[^\d\n]*\n?.*\d.*/.exec(text) ??
    /\\boxed\{(?!.*\\boxed).*/s.exec(text);
  const found = marked?.[0].match(NUMBER)?.[0] ?? text.match(NUMBER)?.at(-1);
  return Number(found?.replace(/[,$]/g, ""));
}
