import { expect, test } from "vitest";
import { RawJson } from "../../src/json/raw-json.js";
import { fillPlaceholders } from "../../src/rollout/placeholders.js";
import { withoutFields } from "../../src/rollout/task-fields.js";
import { refuseSplicedCode, scriptsIn } from "../../src/runners/script-arguments.js";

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

const check = (command) => () => scriptsIn(command).forEach(refuseSplicedCode);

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
