import { spawnSync } from "node:child_process";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { jobNameOf } from "../../../src/agent-lightning/jobs/manifest.js";
import { renderManifest } from "../../../src/agent-lightning/jobs/template/render.js";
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
        "x: [y, n, yes, Off, 1e3, 1.0e+3, 1.5, 0755, 0x1F, 1_000, 1:30, ~, 08]\nx2: 1\nx2: 2\na: &a {b: 1}\nc: {<<: *a}",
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

    test("formats, concatenation and the order of keys give the same", () => {
      const input =
        '{"n":3,"f":2.0,"no":null,"ok":true,"s":"a wörld/x y&z\'s","l":["b",null,true,2.0],"o":{"z":2.0,"a":{"y":1,"b":[{"d":1,"c":2}]}}}';
      const expressions = [
        '"%s-%03d %r %s" % (input.s, input.n, input.s, input.no) ~ "%s" % input.l ~ "%(z)d%%" % input.o',
        '"%.1f|%.2f|%5s|%-5s|%x|%+d|%06.1f|%.2s" % (2.25, 2.675, "a", "b", 255, 3, -2.5, "abc")',
        '["%dMi" % (input.n * 2), input.n % 2, -7 % 3, 9 - 5 % 3 * 2, 2 * 7.5 % 4, 2 ** 3 % 5, input.s[1:-1]]',
        '"{}-{} {{}}".format(input.f, input.no) ~ "{1}{0:03d}{a:>4}{a:*^6}{b:.1f}".format(1, 2, a="x", b=3)',
        '["%s-%d" | format("a", 3), "%(a)s" | format(a=none)]',
        "[input.s | title, input.s | urlencode, {'k': input.s, 'n': none} | urlencode]",
        "[2.5 | round, 3.5 | round | int, 2.675 | round(2), input.n | round, input.no | trim]",
        'input.no ~ input.ok ~ input.f ~ input.absent ~ input.l ~ input.o ~ 1e-7 ~ input.n * 2 if input.n % 2 else ""',
        '[input.l | join(","), input.o | join, input.o.a.b | join(attribute="c"), input.l | map("string") | list]',
        "[input.get('q', none), input.q | default(none), input.l.1, input.get('o', {}) | first]",
        "[input.o | list, input.o | first, input.o.keys() | list, input.o.values() | list]",
      ];
      const templates = [
        ...expressions.map((expression) => `x: {{ (${expression}) | yaml_escape }}`),
        "x: {% for k, v in input.o.items() if v %}{{ k }}{{ v | string | length }}{{ loop.index }}{% endfor %}",
        "{% macro keys(o) %}{% for k in o %}{{ k }}{% endfor %}{% endmacro %}x: {{ keys(input.o.a.b[0]) }}",
        '{% set a = "p" ~ input.no %}x: {% filter yaml_escape %}{{ a }}{% endfilter %}',
        "{% set ns = namespace(n=0) %}{% for i in range(5) if i is not divisibleby 2 %}{% set ns.n = ns.n - i %}{% endfor %}x: {{ ns.n }}",
      ];
      expectSameAsPython(templates.map((template) => [template, input]));
    });
  },
);

test.each([
  ['"%e" % 1.5', "%e is not supported"],
  ['"{:,}".format(1000)', "{:,} is not supported"],
  ['"{0.a}".format(input)', "{0.a} is not supported"],
  ['"%d" % "a"', "%d cannot format 'a'"],
  ['"%s %s" % 1', "no value is given for %s"],
  ['"%s" % (1, 2)', "too many values"],
  ['"a" ~', "a value is missing"],
  ["1 ~\n\n1 }}{{ 1 | wordwrap", "wordwrap is unknown (in template:3)"],
])("%j fails with its reason, and leaves the engine usable", (expression, reason) => {
  expect(() => render(`x: {{ ${expression} }}`, "{}")).toThrow(reason);
  expect(render("x: {{ 1 }}", "{}")).toEqual({ x: 1 });
});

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
