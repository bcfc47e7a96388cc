import json
import os
import re
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def scratch(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """Each test runs in a folder of its own, with the checkout's `reins` on the path."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/reins").symlink_to(ROOT / "dist/cli/main.js")
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.chdir(tmp_path)


class ScriptedModel(BaseHTTPRequestHandler):
    """Answers with the token 7, or 9 below /nine, after a prompt of one token for each message."""

    def do_POST(self) -> None:
        messages = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
        token = 9 if self.path.startswith("/nine") else 7
        choice = {
            "message": {"role": "assistant", "content": "ok"},
            "finish_reason": "stop",
            "token_ids": [token],
            "logprobs": {"content": [{"token": "ok", "logprob": -0.5}]},
        }
        prompt = [token if message["role"] == "assistant" else 1 for message in messages]
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"prompt_token_ids": prompt, "choices": [choice]}).encode())


@pytest.fixture
def model_url() -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), ScriptedModel) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


@pytest.fixture
def served() -> Iterator[tuple[str, subprocess.Popen[str]]]:
    """A shared gateway with no controller, whose key is `right`."""
    command = ["reins", "serve", "--host", "127.0.0.1", "--port", "0", "--key", "right"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        yield next(url[1] for line in server.stderr or [] if (url := re.search(r'on (http[^"]+)', line))), server
        server.terminate()


def until(condition: Callable[[], Any], seconds: float = 30) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never came to pass"
        time.sleep(0.02)


def needs(what: str, is_present: object) -> None:
    if not is_present:
        assert not os.environ.get("REINS_TEST_NO_SKIPS"), f"{what} is missing, and skips are failures here"
        pytest.skip(f"needs {what}", allow_module_level=True)
