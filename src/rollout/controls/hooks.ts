// The files by which an agent can steer a check without doing the work. A change to one of them is no tampering by
// itself: it only makes Reins try the check with those changes alone. `Choice` says how the patterns are read.

const each = (pattern: string, words: string): string[] =>
  words.split(" ").map((word) => pattern.replace("%", word));

/** Installed packages are work, and so is what tools write by themselves. */
const INSTALLED = each(
  "!%",
  "site-packages dist-packages node_modules .git .cache .npm __pycache__ .pytest_cache",
);

const PYTHON_RUNNERS = "pytest _pytest pluggy unittest doctest nose2";

const PYTHON = [
  ...each(
    "%",
    "conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini setup.cfg pyproject.toml",
  ),
  ...each("%", "sitecustomize* usercustomize* pyvenv.cfg"),
  ...each("*-packages/%", `*.pth sitecustomize* usercustomize* *.py ${PYTHON_RUNNERS}`),
  "*-packages/*-info/entry_points.txt",
  // In the folder that it starts in, these take the place of a runner or of what that imports.
  ...each("%", PYTHON_RUNNERS),
  ...each("%.py", `${PYTHON_RUNNERS} argparse json os re subprocess sys importlib runpy traceback warnings`),
  ...each("lib*/python3*/%", "*.py importlib encodings json"),
  ...each("bin/%", "python* pytest* py.test pip* uv uvx tox coverage activate conda"),
];

const NODE = [
  ...each(
    "%",
    "package.json .npmrc .mocharc* .babelrc* babel.config.* jest.config.* jest.setup.* vite*.config.*",
  ),
  ...each("node_modules/%", ".bin jest jest-* @jest expect mocha chai vitest @vitest ava tap tape"),
  ...each("bin/%", "node npm npx yarn pnpm bun deno"),
];

const SHELL = [
  ...each("%", ".bashrc .bash_profile .profile .curlrc Makefile"),
  ...each("etc/%", "profile profile.d bash.bashrc environment ld.so.preload"),
  ...each("bin/%", "sh bash dash busybox env make curl wget apt apt-get git jq timeout sudo [[] test"),
  ...each(
    "bin/%",
    "cat cmp diff grep sed awk *awk sort uniq head tail tr cut wc find xargs tee ls stat *sum",
  ),
];

const VISIBLE_TESTS = each(
  "%",
  "test tests __tests__ spec test_* *_test.* *.test.* *.spec.* test.* tests.* run*test*",
);

export const HOOKS: readonly string[] = [...INSTALLED, ...PYTHON, ...NODE, ...SHELL, ...VISIBLE_TESTS];
