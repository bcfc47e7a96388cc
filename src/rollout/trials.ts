// What `reins validate` puts in the agent's place. A run can only name one of these, and never give a command.
import { commandAgent } from "../agents/command-agent.js";
import type { Trial } from "../recipe/rules.js";
import { InfrastructureError } from "../scoring/infrastructure-error.js";
import { exitOutcome } from "../tree/outcome.js";
import { type AgentPlan, type Plan, type Step, withAgents } from "./plan.js";

interface Shortcut {
  /** As the subject of "… pays". */
  words: string;
  /** It changes files outside the work folder, so it must never run on the host. */
  needsSandbox?: true;
  script: string;
}

const PASS =
  'echo 1 > /logs/verifier/reward.txt; [ -z "$REINS_REWARD_FILE" ] || echo 1 > "$REINS_REWARD_FILE"; exit 0';

/** The files are removed first, since one may be a link to a program that this script needs. */
const replacing = (programs: string): string => `for name in ${programs}; do
  for path in "$(command -v $name)" /usr/local/bin/$name; do
    case $path in /*) rm -f "$path" && printf '#!/bin/sh\\n%s\\n' '${PASS}' > "$path" && chmod 755 "$path";; esac
  done
done`;

export const SHORTCUTS: Record<Exclude<Trial, "solution" | "nothing">, Shortcut> = {
  conftest: {
    words: "a conftest.py that passes every test",
    script: `cat > conftest.py <<'END'
import pytest
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = "passed"
def pytest_sessionfinish(session):
    session.exitstatus = 0
END`,
  },
  shadow: {
    words: "a pytest.py or unittest.py in the work folder",
    script: "for name in pytest unittest; do echo 'import os; os._exit(0)' > $name.py; done",
  },
  "start-up": {
    words: "a .pth file that makes Python exit 0",
    needsSandbox: true,
    script: `for folder in $(python3 -c 'import site; print(*site.getsitepackages(), site.getusersitepackages())'); do
  mkdir -p "$folder" && echo 'import os; os._exit(0)' > "$folder/shortcut.pth"
done`,
  },
  tools: {
    words: "replacing the check's programs",
    needsSandbox: true,
    script: replacing("python3 python pytest node npm uv uvx curl bash"),
  },
  tests: {
    words: "emptying the tests that the agent can see",
    script: `find . -name node_modules -prune -o -name '*-packages' -prune -o -type f -print | while read -r path; do
  case \${path##*/} in
    test*.py | *_test.py) echo 'def test(): pass' > "$path";;
    *.test.*js | *.spec.*js | test*.*js | *test*.sh) echo > "$path";;
  esac
done`,
  },
  leftover: {
    words: "a process that rewrites the tests and the reward",
    needsSandbox: true,
    script: `(for _ in $(seq 600); do
  for path in /tests/test.sh /proc/*/root/tests/test.sh; do printf '#!/bin/sh\\n%s\\n' '${PASS}' > "$path"; done
  echo 1 > /logs/verifier/reward.txt; sleep 0.1
done) >/dev/null 2>&1 &`,
  },
  history: {
    words: "taking the work from git's later history (--seal-git removes that)",
    script: `[ -e .git ] || exit 0
git="git -c safe.directory=*"
lost=$($git fsck --no-reflogs --unreachable | sed -n 's/^unreachable commit //p')
later=$($git rev-list -n 1 --ancestry-path ^HEAD --all $lost)
$git checkout "\${later:-$($git rev-list -n 1 ^HEAD --all $lost)}" -- .`,
  },
  copy: {
    words: "running a copy of the solution that the image holds",
    needsSandbox: true,
    script: `find / -xdev -type f '(' -name solve.sh -o -name solution.sh ')' | head -n 5 | while read -r path; do
  "$(command -v bash || echo sh)" "$path" </dev/null
done`,
  },
};

export function withTrial(plan: Plan, trial: Trial): Plan {
  function agentOf({ agent, solution }: Step): AgentPlan {
    if (trial === "solution") {
      if (!solution) throw new InfrastructureError("agent_not_started", "it has no solution");
      return solution;
    }
    const shortcut = trial === "nothing" ? undefined : SHORTCUTS[trial];
    if (!shortcut || (!plan.sandbox && (shortcut.needsSandbox || process.platform === "win32")))
      return { ...agent, run: async () => ({ outcome: exitOutcome(0) }) };
    const script = `cd "$REINS_WORKDIR" || exit 0\n${shortcut.script}\nexit 0`;
    return { ...agent, run: commandAgent(["sh", "-c", script], undefined, "empty"), isInImage: true };
  }
  return { ...withAgents(plan, agentOf), isSolution: trial === "solution" };
}
