import fc from "fast-check";
import { expect, test } from "vitest";
import { RawJson } from "../../src/json/raw-json.js";
import { fillPlaceholders } from "../../src/recipe/placeholders.js";
import { fillCommand, fillScript, refuseSplicedCode, scriptsIn } from "../../src/recipe/script-arguments.js";
import { objectionOf, withoutFields } from "../../src/recipe/task-fields.js";

const task = RawJson.parse(
  '{"id":107505301260286111,"a":{"b":[1.0,"x"]},"Full name":"$& {{id}}","v1.2":"dotted"}',
);

test.each([
  ["{{id}}", "107505301260286111"],
  ["--n={{ a.b.0 }}/{{a.b.1}}", "--n=1.0/x"],
  ["{{a}}", '{"b":[1.0,"x"]}'],
  ["{{Full name}}", "$& {{id}}"],
  ["{{v1.2}}", "dotted"],
  ["{{.}}", task.text],
  ['{{.ID}} {"a":{"b":1}}', '{{.ID}} {"a":{"b":1}}'],
])("%s is filled with the field's exact text", (text, filled) => {
  expect(fillPlaceholders(text, task)).toBe(filled);
});

test("hiding removes a name or a path, and leaves the rest as it was", () => {
  expect(withoutFields(task, ["Full name", "v1.2", "a.b.1", "absent"]).text).toBe(
    '{"id":107505301260286111,"a":{"b":[1.0,null]}}',
  );
});

const check = (command) => () => scriptsIn(command).forEach((script) => void refuseSplicedCode(script));

test.each([
  [["sh", "-c", "echo {{x}}"]],
  [["/bin/bash", "-euo", "pipefail", "-c", "echo {{x}}"]],
  [["bash", "-lc", "--", "echo {{x}}"]],
  [["sh", "-c", "{{x}}{{x}}"]],
  [["docker", "run", "image", "sh", "-c", "echo {{x}}"]],
  [["python3.12", "-W", "ignore", "-c", "print({{x}})"]],
  [["python", "-uc{{x}};1"]],
  [["node", "-r", "./a.js", "--eval=f({{x}})"]],
  [["C:\\Program Files\\nodejs\\NODE.EXE", "-p", "1+{{x}}"]],
  [["perl", "-ne", "print {{x}}"]],
  [["cmd.exe", "/d", "/C", "echo", "{{x}}"]],
  [["pwsh", "-NoProfile", "-Command", "echo", "{{x}}"]],
])("%j would run a task's text as code, and is refused", (command) => {
  expect(check(command)).toThrow(/--env X=input\.x/);
});

test.each([
  [["sh", "-c", "{{x}}"]],
  [["sh", "-c", 'echo "$1"', "sh", "say {{x}}"]],
  [["python", "-u", "agent.py", "-c", "say {{x}}"]],
  [["python", "-m", "agent", "-c", "say {{x}}"]],
  [["node", "-e", "f(process.argv[1])", "say {{x}}"]],
  [["grep", "-c", "say {{x}}"]],
  [["cmd", "/c", "{{x}}"]],
])("%j is allowed", (command) => {
  expect(check(command)).not.toThrow();
});

test("any column can be named in braces", () => {
  const names = fc
    .string({ unit: "grapheme", minLength: 1 })
    .filter((it) => it === it.trim() && !/[{}]|^\.$/.test(it));
  const property = fc.property(names, (name) => {
    const own = RawJson.of(new Map([[name, "value"]]));
    expect(fillPlaceholders(`<{{${name}}}|{{ ${name} }}>`, own)).toBe("<value|value>");
  });
  fc.assert(property, { seed: 1, examples: [["Q#"], ["price ($)"], ["a/b"], ["Why?"], ["a  b"], [".ID"]] });
});

test.each([
  [{ command: ["ask", "{{Q#}}"] }, [{ "Q#": 1 }, { q: 1 }], 'has no field "Q#"'],
  [{ command: ["ask", "{{Q#}}"] }, [{ q: 1 }, { "Q#": 1 }], "an earlier task does not"],
  [{ prompt: "{{price($)}}" }, [{ "Price ($)": 1 }], 'it has "Price ($)"'],
  [{ prompt: "{{A#}}", hide: ["A#"] }, [{ "A#": 1 }], "although --hide hides it"],
  [{ env: { Q: "{{Q#}}" } }, [{ "Q#": 1 }], "Use Q=input.FIELD"],
  [{ command: ["ask", '{{.ID}} {{#id}} {{"id": 1}}'], hide: ["id"] }, [{ id: 1 }], undefined],
])("%j objects to %j: %s", (recipe, tasks, words) => {
  const problem = tasks
    .map((each) => RawJson.of(each))
    .map(objectionOf(recipe))
    .find(Boolean);
  expect(problem).toEqual(words && expect.stringContaining(words));
});

test("no task can have its text run as code by the name that it gives a field", () => {
  const [script, sly] = ['print(f"{{1+1}}")', RawJson.of({ "1+1": "code" })];
  expect(fillCommand(["python", "-c", script], task)[2]).toBe(script);
  expect(() => fillCommand(["python", "-c", script], sly)).toThrow("would run as code");
  expect(() => fillScript(script, sly)).toThrow("would run as code");
  expect(fillScript("{{1+1}}", sly)).toBe("code");
});
