"""Stands in for an agent by printing the problem's own solution, to show that the grader is sound."""

import json
import sys

problem = json.load(sys.stdin.buffer)
sys.stdout.buffer.write(problem["canonical_solution"].encode())
