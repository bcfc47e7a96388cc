import { readFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { RawJson } from "../../src/json/raw-json.js";
import { choiceIn } from "../../src/matching/choice.js";
import { judgesGrade } from "../../src/matching/judge.js";
import { gradeOf, lackOf } from "../../src/matching/matches.js";
import { lacksShared, sharedFile } from "../support/requires.js";

const reward = (match, output, expected) => gradeOf(match, output, RawJson.of(expected)).reward;
const linesOf = (path) => readFileSync(path, "utf8").trim().split("\n").map(JSON.parse);

test.each([
  ["#### 12\n\nQuestion: Tom has 5 apples.\n#### 5", 12],
  ["#### 12\nA farmer has 7 cows. How many legs?\n#### 28", 12],
  ["So it is 12.\n\nQ: Tom has 5 apples.\n#### 5", 12],
  ["Question: what is 5 and 7?\nIt is 12.", 12],
  ["#### −6", -6],
  ["#### -$6", -6],
  ["#### 12{,}500", 12_500],
  ["#### **$1,250.50**.", 1250.5],
  ["#### Step 1\nAdd 3.\n#### Answer\n18 eggs in 2 days", 18],
  ["#### Solution\nAdd 3 and 4.\n#### Conclusion\nSo 3 and 4 make 7.", 7],
  ["#### Solution\nAdd 3 and 4 to get $\\boxed{7}$", 7],
  ["So $\\boxed{12\\,500}$ after 3 days", 12_500],
  ["\\boxed{3}, or rather \\boxed{x = 4}", 4],
  ["\\boxed{\\dfrac{3}{4}}", 0.75],
  ["\\boxed{-\\frac{1}{2}}", "-0.5"],
  ["\\boxed{90^\\circ}", 90],
  ["\\boxed{12 \\text{ cm}^2}", 12],
  ["\\boxed{25\\%}", 25],
  ["**Answer:** 18 (that is 3 x 6)", 18],
  ["Final answer: 3 + 4 = 7 apples in 2 bags", 7],
  ["It takes 10-4", 4],
  ["It is 18.00", 18],
  ["About 1.5e3", 1500],
  ["Half: 1/2", 0.5],
  ["<think>\\boxed{3}</think>It is 4", 4],
  ["12345678901234567890", "12,345,678,901,234,567,890"],
])("the number in %j is %j", (output, expected) => {
  expect(reward("number", output, expected)).toBe(1);
  expect(reward("number", output, 99)).toBe(0);
});

test.each([
  ["I cannot say", 0],
  ["", 0],
  ["\\boxed{\\sqrt{2}}", 2],
  ["\\boxed{2\\pi}", 2],
  ["\\boxed{2x}", 2],
  ["\\boxed{(1, 2)}", 1],
  ["\\boxed{10^3}", 3],
  ["\\boxed{\\frac{x}{2}}", 2],
  ["1/0", 1],
  ["<think>It is 4", 4],
  ["12345678901234567890", "12345678901234567891"],
])("%j is not the number %j", (output, expected) => {
  expect(reward("number", output, expected)).toBe(0);
});

test.each([
  ["B", "B"],
  ["(b)", "B"],
  ["**C.**", "C"],
  ["B) Paris", "B"],
  ["A is wrong, and so is C. The answer is (D).", "D"],
  ["Answer: A because it is warm", "A"],
  ["The answer is a city, so D", "D"],
  ["The answer is B. Option C is a trap.", "B"],
  ["The correct option is **C**", "C"],
  ["ANSWER: b", "B"],
  ["A. no\nB. no\nC. yes\n\nC", "C"],
  ["So $\\boxed{\\text{D}}$", "D"],
  ["I think that it is B, as a U.S. city", "B"],
  ["A cat is an animal", undefined],
  ["The answer is A or B", undefined],
  ["Answer: A, B, C, D", undefined],
  ["A. one\nB. two", undefined],
  ["", undefined],
])("the choice in %j is %j", (output, letter) => expect(choiceIn(output)).toBe(letter));

test.each([
  ["exact", "  **Paris.**\n", "paris", 1],
  ["exact", "It is Paris", "Paris", 0],
  ["exact", "C", "C++", 0],
  ["exact", "5", "-5", 0],
  ["exact", "True", true, 1],
  ["exact", "NYC", ["New York", "NYC"], 1],
  ["contains", "It is  PARIS, I think", "Paris", 1],
  ["contains", "I know", "no", 0],
  ["contains", "It is 42", 4, 0],
  ["contains", "It is 4.5", 4, 0],
  ["contains", "It is -4", 4, 0],
  ["contains", "It is 4. 5 is not.", 4, 1],
  ["contains", "答案是北京市", "北京", 1],
])("--match %s of %j with %j gives %d", (match, output, expected, wanted) => {
  expect(reward(match, output, expected)).toBe(wanted);
});

test.each([
  ["number", "\\sqrt{2}"],
  ["number", "(1, 2)"],
  ["number", "2x + 1"],
  ["number", "many"],
  ["number", "#DIV/0!"],
  ["number", "#¡DIV/0!"],
  ["number", "Err:502"],
  ["choice", 2],
  ["choice", "Paris"],
  ["contains", " "],
  ["exact", null],
  ["exact", []],
  ["judge", ""],
])("--match %s cannot expect %j", (match, expected) => {
  expect(lackOf(match, RawJson.of(expected))).toBeTypeOf("string");
});

test.each([
  ["It agrees.\nPASS", 1],
  ["Grade: **FAIL**.", 0],
  ["INCORRECT", 0],
  ["It does not pass", null],
  ["PASS or FAIL? I cannot say.", null],
])("a judge's %j is %j", (reply, grade) => expect(judgesGrade(reply).reward).toBe(grade));

test("no output makes a match throw, or take long", () => {
  const pieces = [
    "1",
    ",000",
    ".",
    " ",
    "\n",
    "#",
    "\\boxed{",
    "{",
    "}",
    "e9",
    "/",
    "-",
    "A",
    "answer: ",
    "Q:",
    "*",
  ];
  const outputs = fc.array(fc.constantFrom(...pieces), { minLength: 1, maxLength: 4 });
  fc.assert(
    fc.property(outputs, (parts) => {
      const output = parts.join("").repeat(50_000);
      for (const match of ["exact", "contains", "number", "choice"])
        expect([0, 1]).toContain(reward(match, output, match === "choice" ? "B" : "1"));
    }),
    { seed: 31, numRuns: 40 },
  );
});

test.skipIf(lacksShared("data/gsm8k-test.jsonl"))("every GSM8K solution gives its own answer", () => {
  for (const { answer } of linesOf(sharedFile("data/gsm8k-test.jsonl")))
    expect(reward("number", answer, Number(answer.split("####")[1].replaceAll(",", "")))).toBe(1);
});

const LABELS = process.env.REINS_TEST_GSM8K_LABELS;
test.skipIf(!LABELS)("it agrees with all of GSM8K's labels", () => {
  const solutions = linesOf(LABELS).flatMap(({ question: _, ground_truth, ...models }) =>
    Object.values(models).map((model) => ({ ...model, ground_truth })),
  );
  expect(solutions).toHaveLength(5276);
  for (const { solution, ground_truth, is_correct } of solutions)
    expect(reward("number", solution, ground_truth)).toBe(Number(is_correct));
});
