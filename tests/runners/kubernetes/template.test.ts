import { spawnSync } from "node:child_process";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { jobNameOf } from "../../../src/runners/kubernetes/manifest.js";
import { renderManifest } from "../../../src/runners/kubernetes/template/render.js";
import { lacks } from "../../support/requires.js";

const render = (source, inputJson) => renderManifest({ source, jobName: "job-1", inputJson });

const REFERENCE = `
import json, sys, jinja2, yaml
environment = jinja2.Environment()
environment.filters["yaml_escape"] = lambda value: json.dumps(str(value))
render = lambda source, text: environment.from_string(source).render(job_name="job-1", input=json.loads(text))
print(json.dumps([yaml.safe_load(render(*case)) for case in json.load(sys.stdin)]))
`;
const python = ["python3", "/usr/bin/python3"].find(
  (path) => spawnSync(path, ["-c", "import jinja2, yaml"]).status === 0,
);

function expectSameAsPython(cases) {
  const { stdout, stderr } = spawnSync(python, ["-c", REFERENCE], {
    input: JSON.stringify(cases),
    encoding: "utf8",
  });
  expect(stderr).toBe("");
  for (const [at, expected] of JSON.parse(stdout).entries())
    expect(render(...cases[at]), cases[at].join(" with ")).toEqual(expected);
}

describe.skipIf(lacks("Python with Jinja2 and PyYAML", python !== undefined))(
  "beside Python's Jinja2",
  () => {
    test("yaml_escape gives the same for any value", () => {
      const exact = [
        "2.0",
        "1e22",
        "1e-7",
        "-0.0",
        "107505301260286111",
        "NaN",
        '{"b":[null,true,1.50],"2":"it\'s","1":"\\"\\u00a0\\\\"}',
      ];
      const generated = [
        ...fc.sample(fc.json(), { seed: 1, numRuns: 150 }),
        ...fc
          .sample(fc.string({ unit: "grapheme" }), { seed: 1, numRuns: 50 })
          .map((text) => JSON.stringify(text)),
      ];
      expectSameAsPython(
        [...exact, ...generated].map((value) => ["x: {{ input.v | yaml_escape }}", `{"v": ${value}}`]),
      );
    });

    test("the constructs of Job templates give the same", () => {
      const input =
        '{"n":3,"f":2.0,"no":null,"ok":true,"image":"repo/a_b","text":"Two\\nlines: <é>","list":["a b",1],"env":{"A":"1","B":2}}';
      const templates = [
        "x: {{ job_name }}-{{ input.n + 1 }}-{{ input.f }}-{{ input.no }}-{{ input.ok }}-{{ input.absent }}",
        'x: {{ (input.image ~ ":openai") | yaml_escape }}',
        "x: [{{ input.absent | yaml_escape }}, {{ input['list'][0] | upper | yaml_escape() }}, {{ input.no | default('d') }}]",
        "x: {{ input | tojson | yaml_escape }}\nz: {{ input.text | tojson }}\nw: {{ input.list }}",
        "x: {{ input.get('cpu', '200m') }} {{ input.image.split('/')[-1] | replace('_', '-') }} {{ input.list | length }}",
        "x: {{ input.get('env', {}).get('C', input.get('image', 'x)')).upper() }} {{ input.get('no', 1) }} {{ 'a.get(1, 2)' }}",
        "x: {{ input.text[:3] }} {{ input.f | int }} {{ input.ok | string | lower }} {{ 'a' if input.n > 2 else 'b' }}",
        "{% for k, v in input.env.items() -%}\n{{ k }}: {{ v | yaml_escape }}\n{% endfor %}",
        "{% set q = input.text | yaml_escape %}x: {{ q }}\nz: [{{ input.list | map('yaml_escape') | join(', ') }}]",
        "{% macro env(n, v) %}{name: {{ n }}, value: {{ v | yaml_escape }}}{% endmacro %}x: {{ env('A', input.text) }}",
        "{# {{ input | yaml_escape }} #}x: '{% raw %}{{ a | string }}{% endraw %} {{- '}} | string' -}} '\nz: {{ {'a': {'b': 1}} }}",
        "mode: 0755\nkeys: [y, n, yes, off, 1e3, 1.5e+3, 0x1F, ~]\nbase: &b {a: 1}\nmore: {<<: *b, c: 2}\nmode: 0644",
      ];
      expectSameAsPython(templates.map((template) => [template, input]));
    });
  },
);

test("a task's text stays text wherever a template prints it, escaped or not", () => {
  const template = `a: {{ input }}\nb: "{{ input }}"\nc: ['{{ input }}', {{ input | yaml_escape }}]\nd: |-\n  {{ input }}\ne: {{ [input] }}`;
  const hostile = fc.string({ unit: fc.constantFrom(..."a\n :-#'\"[]{},&*!|>%\\"), minLength: 1 });
  const property = fc.property(hostile, (piece) => {
    const text = `a${piece}a`;
    expect(render(template, JSON.stringify(text))).toEqual({
      a: text,
      b: text,
      c: [text, text],
      d: text,
      e: [text],
    });
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test("what a kubelet would expand is escaped in a task's text, and not in the template's", () => {
  const template = 'value: {{ input | yaml_escape }}\nargs: ["$(POD_IP) {{ input }}"]\nlabel: {{ input }}';
  expect(render(template, '"$(AGL_KEY) $$5"')).toEqual({
    value: "$$(AGL_KEY) $$$$5",
    args: ["$(POD_IP) $$(AGL_KEY) $$$$5"],
    label: "$(AGL_KEY) $$5",
  });
  expect(render(template, '"costs $2"').value).toBe("costs $2");
});

test("any id gives a valid Job name, and no two ids give the same", () => {
  const property = fc.property(fc.string({ unit: "binary", minLength: 1, maxLength: 80 }), (id) => {
    const lookalikes = new Set([id, id.toUpperCase(), `${id}_`, jobNameOf(id).slice("agl-rollout-".length)]);
    const names = new Set(Array.from(lookalikes, jobNameOf));
    expect(names.size).toBe(lookalikes.size);
    for (const name of names) expect(name).toMatch(/^agl-rollout-[a-z\d-]{0,50}[a-z\d]$/);
  });
  fc.assert(property, { seed: 1 });
  expect(jobNameOf("0123abcd")).toBe("agl-rollout-0123abcd");
});
