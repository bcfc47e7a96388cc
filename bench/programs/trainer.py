"""A trainer that trains nothing, on a scripted model. It prints what bench/suites/training.ts asks for, as JSON.

Usage: trainer.py MAIN_JS MEASURE [ARGUMENT]
"""

import itertools
import json
import os
import random
import statistics
import sys
import threading
import time
import timeit
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import httpx

from reins_rollouts import PrivateGateway

REINS = ["node", sys.argv[1]]
TOKENS = 8000
CALL = 'curl -sfo /dev/null "$OPENAI_BASE_URL/chat/completions" -H "Authorization: Bearer $OPENAI_API_KEY" -d '
REWARD = 'echo 1 > "$REINS_REWARD_FILE"'


def serve(answer: Callable[[bytes], bytes]) -> str:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = answer(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            pass

    ThreadingHTTPServer.request_queue_size = 256
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/v1"


def text_of(ids: list[int]) -> str:
    return "".join(f" {each % 4096:x}" for each in ids)


def completion(prompt: list[int], ids: list[int]) -> bytes:
    """As vLLM writes it."""
    chances = [
        {
            "token": text_of([each]),
            "logprob": -random.random(),
            "bytes": list(text_of([each]).encode()),
            "top_logprobs": [],
        }
        for each in ids
    ]
    message = {"role": "assistant", "content": text_of(ids)}
    choice = {"message": message, "logprobs": {"content": chances}, "finish_reason": "stop", "token_ids": ids}
    usage = {"prompt_tokens": len(prompt), "completion_tokens": len(ids)}
    return json.dumps({"choices": [choice], "usage": usage, "prompt_token_ids": prompt}, separators=(",", ":")).encode()


def usage_of(gateway: Any) -> tuple[float, float]:
    """The gateway's CPU time in milliseconds, and its memory in MiB."""
    fields = Path(f"/proc/{gateway._server._process.pid}/stat").read_text().rsplit(")", 1)[1].split()
    ticks = int(fields[11]) + int(fields[12])
    return 1000 * ticks / os.sysconf("SC_CLK_TCK"), int(fields[21]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def waiting(drain: str) -> dict[str, float]:
    """Rollouts of four calls, of which a tenth take 2 s and the rest 0.2 s. A step takes four groups of four."""
    body = completion([1], [2])

    def answer(_: bytes) -> bytes:
        time.sleep(2 if random.random() < 0.1 else 0.2)
        return body

    recipe = {"command": ["sh", "-c", f"for turn in 1 2 3 4; do {CALL} '{{ }}'; done; {REWARD}"]}
    with PrivateGateway(recipe, jobs=48, reins=REINS) as gateway:
        gateway.register_model("m", serve(answer))
        stream = gateway.stream(itertools.count(), samples=4, max_staleness=2, groups_per_step=4, train=True, model="m")
        began, waited, staleness = time.monotonic(), 0.0, 0
        for _ in range(12):
            staleness = max(staleness, *(next(stream).staleness or 0 for _ in range(4)))
            asked = time.monotonic()
            with gateway.paused(drain=drain == "drain"):
                pass
            waited += time.monotonic() - asked
        return {"waited": waited, "seconds": time.monotonic() - began, "staleness": staleness}


def trajectories(count: str) -> dict[str, float]:
    """256 conversations of that many turns. The model samples a fifth of the tokens."""
    turns, folder = int(count), Path.cwd()
    prompt: list[int] = []
    messages, answers = [], {}
    for turn in range(turns):
        read, ids = (random.choices(range(150_000), k=TOKENS * fifths // 5 // turns) for fifths in (4, 1))
        messages.append({"role": "user", "content": text_of(read)})
        (folder / f"{turn}.json").write_text(json.dumps({"messages": messages}))
        answers[turn] = completion(prompt + read, ids)
        messages.append({"role": "assistant", "content": text_of(ids)})
        prompt += read + ids
    script = f"for turn in $(seq 0 {turns - 1}); do {CALL} @{folder}/$turn.json; done; {REWARD}"
    with PrivateGateway({"command": ["sh", "-c", script]}, jobs=4, reins=REINS) as gateway:
        gateway.register_model("m", serve(lambda request: answers[request.count(b'"assistant"')]))
        run = gateway.run(range(256), train=True, model="m")
        while run.summary()["scored"] < 256:
            time.sleep(0.5)
        before, began = usage_of(gateway)[0], time.monotonic()
        assert [result.trajectories[0].token_ids == prompt for result in run] == [True] * 256
        return {"cpu_ms": usage_of(gateway)[0] - before, "seconds": time.monotonic() - began}


class Job:
    """A step is one group of two, from a stream or from a run of its own."""

    def __init__(self, gateway: Any, model_url: str, kind: str) -> None:
        gateway.register_model("m", model_url)
        self.gateway, self.steps = gateway, itertools.count()
        self.rules: dict[str, Any] = {"samples": 2, "train": True, "model": "m", "job": "bench"}
        self.stream = gateway.stream(itertools.count(), max_staleness=1, **self.rules) if kind == "stream" else None
        self.client = httpx.Client(
            base_url=gateway.url, headers={"x-api-key": gateway._connection.key}, trust_env=False
        )

    def step(self) -> None:
        assert next(self.stream) if self.stream else list(self.gateway.run([0], step=next(self.steps), **self.rules))
        with self.gateway.paused(drain=False):
            pass

    def overview(self) -> None:
        self.client.get("/api/reins/overview").raise_for_status()


def steps(kind: str) -> dict[str, Any]:
    """Two jobs take their last 100 steps in turns, so that a change in the machine's load falls on both."""
    body, recipe = completion([1], [2]), {"command": ["sh", "-c", f"{CALL} '{{ }}'; {REWARD}"]}
    url = serve(lambda _: body)
    with PrivateGateway(recipe, jobs=4, reins=REINS) as one, PrivateGateway(recipe, jobs=4, reins=REINS) as other:
        jobs = {"late": Job(one, url, kind), "early": Job(other, url, kind)}
        for name, count in ("late", 1900), ("early", 100):
            for _ in range(count):
                jobs[name].step()
        marks: dict[str, dict[str, float]] = {name: {} for name in jobs}
        for figure in "step", "overview":
            times: dict[str, list[float]] = {name: [] for name in jobs}
            for _, (name, job) in itertools.product(range(100), jobs.items()):
                times[name].append(1000 * timeit.timeit(getattr(job, figure), number=1))
            for name, job in jobs.items():
                marks[name] |= {figure: statistics.median(times[name]), "memory": usage_of(job.gateway)[1]}
    return marks


print(json.dumps({"waiting": waiting, "trajectories": trajectories, "steps": steps}[sys.argv[2]](sys.argv[3])))
