"""Applies a task's reference patch."""

import json
import os
import subprocess
import sys

patch: str = json.load(sys.stdin)["patch"]
subprocess.run(["git", "apply"], input=patch, text=True, cwd=os.environ["REINS_WORKDIR"], check=True)
