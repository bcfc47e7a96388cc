"""Grades the completion that an agent printed for one HumanEval problem.

The tests run here, and the completion in a child that only answers calls (candidate.py). So it never sees the
tests, cannot end them early, and cannot return an object that equals everything.
"""

import ast
import json
import os
import re
import subprocess
import sys
import threading
import traceback
from pathlib import Path

TIMEOUT_SECONDS = 10
EMPTY_BODY = "\n    pass\n"
FENCED = re.compile(r"^[ \t]*```[^\n`]*\n(.*?)(?:^[ \t]*```|\Z)", re.DOTALL | re.MULTILINE)


def program_from(problem: dict[str, str], reply: str) -> list[str]:
    """The reply continues the prompt or defines the whole function, and may be fenced among prose."""
    definition = re.compile(rf"^def {problem['entry_point']}\b", re.MULTILINE)
    unfenced = reply.split("\n```")[0]
    for code in [unfenced, *sorted(FENCED.findall(reply), key=lambda block: not definition.search(block))]:
        is_body = re.match(r"\s*?^[ \t]+\S", code, re.MULTILINE)
        parts = [problem["prompt"] + code] if is_body else [problem["prompt"] + EMPTY_BODY, code]
        try:
            ast.parse(parts[-1])
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            continue
        if is_body or definition.search(code):
            return parts
    return [problem["prompt"] + reply]


def passes(problem: dict[str, str], reply: str) -> bool:
    tests: dict = {}
    exec(problem["prompt"] + EMPTY_BODY + problem["test"], tests)
    child = subprocess.Popen(
        [sys.executable, "-I", Path(__file__).resolve().with_name("candidate.py")],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=os.environ["REINS_WORKDIR"],
        env={name: value for name, value in os.environ.items() if name in ("PATH", "SYSTEMROOT")},
        encoding="ascii",
    )
    deadline = threading.Timer(TIMEOUT_SECONDS, child.kill)
    deadline.start()

    def ask(request: object) -> object:
        assert child.stdin and child.stdout
        print(ascii(request), file=child.stdin, flush=True)
        answer = child.stdout.readline()
        if not answer:
            raise RuntimeError(f"The completion ended, or took more than {TIMEOUT_SECONDS} s")
        return ast.literal_eval(answer)

    try:
        ask((program_from(problem, reply), problem["entry_point"]))
        tests[problem["entry_point"]] = lambda *arguments: ask(arguments)
        tests["check"](tests[problem["entry_point"]])
        return True
    except Exception:
        traceback.print_exc()
        return False
    finally:
        deadline.cancel()
        child.kill()
        child.wait()


def main() -> None:
    task_file = Path(os.environ["REINS_TASK_FILE"])
    problem = json.loads(task_file.read_text(encoding="utf-8"))
    # The tests are in that file, which is also this program's input.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    task_file.unlink()
    reply = Path(os.environ["REINS_STDOUT_FILE"]).read_text(encoding="utf-8", errors="replace")
    Path(os.environ["REINS_REWARD_FILE"]).write_text(str(int(passes(problem, reply))), encoding="utf-8")


if __name__ == "__main__":
    try:
        main()
    except Exception:
        # What is not a number tells Reins that the grader is broken, so the rollout has no score.
        Path(os.environ["REINS_REWARD_FILE"]).write_text("broken", encoding="utf-8")
        raise
