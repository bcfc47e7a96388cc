"""Grades the completion that an agent printed for one HumanEval problem.

The reward is written to REINS_REWARD_FILE. If the grader itself breaks, it exits 126, which Reins counts
as a fault of the infrastructure and not as a wrong answer.
"""

import json
import os
import secrets
import subprocess
import sys
import traceback
from pathlib import Path

TIMEOUT_SECONDS = 10
COULD_NOT_RUN = 126


def passes(problem: dict, completion: str, workdir: Path) -> bool:
    # Exit 0 proves nothing, since a completion can call exit(). Reaching the last line does.
    proof = workdir / secrets.token_hex(8)
    program = workdir / "program.py"
    parts = [
        problem["prompt"] + completion,
        problem["test"],
        f"check({problem['entry_point']})",
        f"open({str(proof)!r}, 'w').close()",
    ]
    program.write_text("\n".join(parts), encoding="utf-8")
    try:
        subprocess.run([sys.executable, "-I", program], cwd=workdir, timeout=TIMEOUT_SECONDS, check=False)
    except subprocess.TimeoutExpired:
        print(f"No answer within {TIMEOUT_SECONDS} s", file=sys.stderr)
    return proof.exists()


def main() -> None:
    problem = json.loads(Path(os.environ["REINS_TASK_FILE"]).read_text(encoding="utf-8"))
    completion = Path(os.environ["REINS_STDOUT_FILE"]).read_text(encoding="utf-8", errors="replace")
    reward = int(passes(problem, completion, Path(os.environ["REINS_WORKDIR"])))
    Path(os.environ["REINS_REWARD_FILE"]).write_text(str(reward), encoding="utf-8")


if __name__ == "__main__":
    try:
        main()
    except Exception:
        traceback.print_exc()
        sys.exit(COULD_NOT_RUN)
