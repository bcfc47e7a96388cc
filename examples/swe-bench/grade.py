"""Runs a task's hidden tests in its image, and lets SWE-bench's own code say whether it is resolved."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

sys.path.insert(0, str(Path(__file__).with_name("lib")))
# SWE-bench imports these to load data sets and start containers. Grading needs none, and an image has none.
UNUSED = ["datasets", "dotenv", "tqdm", "unidiff"]
UNUSED += [f"swebench.harness.{name}" for name in ("docker_utils", "modal_eval", "reporting")]
sys.modules.update({name: MagicMock() for name in UNUSED})

from swebench.harness.grading import get_eval_report  # noqa: E402
from swebench.harness.utils import make_test_spec  # noqa: E402


def is_resolved(task: dict[str, Any], folder: Path) -> bool:
    spec = make_test_spec(task)
    script, log = folder / "eval.sh", folder / "log.txt"
    script.write_text(spec.eval_script)
    output = subprocess.run(["bash", script], stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout
    log.write_text(output.decode(errors="replace"))
    print(log.read_text())
    prediction = {"instance_id": spec.instance_id, "model_patch": ""}
    report = get_eval_report(spec, prediction, str(log), include_tests_status=True)[spec.instance_id]
    failures = [name for tests in report.get("tests_status", {}).values() for name in tests["failure"]]
    print("resolved" if report["resolved"] else f"not resolved: {', '.join(failures) or 'the tests did not run'}")
    return bool(report["resolved"])


with tempfile.TemporaryDirectory() as scratch:
    sys.exit(not is_resolved(json.load(sys.stdin), Path(scratch)))
