"""Holds a completion for grade.py. It reads the program, then answers each call, all as Python literals."""

import ast
import os
import sys


def plain(value: object) -> object:
    """A Counter, a named tuple or a NumPy number, as the built-in value that it equals."""
    if isinstance(value, dict):
        return {plain(key): plain(member) for key, member in value.items()}
    for kind in (list, tuple, set):
        if isinstance(value, kind):
            return kind(map(plain, value))
    return value.item() if hasattr(value, "item") else value


requests, answers = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
os.dup2(2, 1)

parts, entry_point = ast.literal_eval(requests.readline())
# Under another name than __main__, so that a demonstration at its end does not run.
module = sys.modules["solution"] = type(sys)("solution")
for part in parts:
    exec(part, vars(module))
print(None, file=answers, flush=True)
for request in requests:
    print(ascii(plain(getattr(module, entry_point)(*ast.literal_eval(request)))), file=answers, flush=True)
