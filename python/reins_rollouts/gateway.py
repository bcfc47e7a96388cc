import asyncio
import logging
import os
import threading
import time
from collections.abc import Iterable
from itertools import islice
from typing import Any, Literal, TypeVar
from urllib.parse import quote

from .connection import Connection
from .errors import ReinsError, RequestRefused
from .run import Run

TASKS_IN_A_REQUEST = 1000
DRAIN_CHECK_SECONDS = 0.02

_Gateway = TypeVar("_Gateway", bound="Gateway")


class Gateway:
    """A running `reins serve`. `url` and `key` default to REINS_URL and REINS_KEY.

    A loop waits `patience` seconds for a gateway that has gone away, or for a controller, before it raises.
    """

    def __init__(self, url: str | None = None, key: str | None = None, *, patience: float = 60) -> None:
        self.url = url or os.environ.get("REINS_URL") or "http://localhost:8080"
        self._connection = Connection(self.url, os.environ.get("REINS_KEY", "") if key is None else key, patience)
        self._updates = _Updates()

    def run(self, tasks: Iterable[Any], *, recipe: str, **rules: Any) -> Run:
        """Starts rollouts of a controller's recipe. Each task is any JSON value.

        `rules` are those of POST /api/reins/runs, such as `name`, `samples`, `train`, `model` and `retries`.
        A name that exists is refused, since its results would be old ones, unless `resume=True` asks for them.
        """
        if isinstance(tasks, (str, bytes, dict)):
            raise RequestRefused("tasks must be a list of tasks, not one task or a file's name.")
        self._check_health()
        rest = iter(tasks)
        first = list(islice(rest, TASKS_IN_A_REQUEST))
        request = {"recipe": recipe, **rules, "resume": rules.get("resume") or False, "tasks": first}
        name = self._connection.post("/api/reins/runs", request)["name"]
        run, sent = Run(self._connection, name, self._check_health), len(first)
        try:
            while more := list(islice(rest, TASKS_IN_A_REQUEST)):
                path = f"/api/reins/runs/{quote(name, safe='')}/tasks"
                self._connection.post(path, {"tasks": more, "first_index": sent})
                sent += len(more)
        except BaseException:
            # The caller never gets the run, so could not stop it.
            run.stop()
            raise
        return run

    def register_model(self, name: str, url: str, *, version: int = 0) -> None:
        """Names a server of the model being trained. Runs with `model=name` use it, and obey `pause`.

        If `version` is never given, a call's `policy_version` is the number of resumes before it.
        """
        self._connection.post("/api/models", [{"model": name, "endpoint": url, "version": version}])

    def pause(self, *, timeout: float = 600) -> None:
        """Lets no new call through to a registered server, and waits for those in flight."""
        deadline = time.monotonic() + timeout
        state = self._connection.post("/proxy/pause", {"reason": "weight update", "retry_after_seconds": 1})
        while state["inflight"] > 0:
            if time.monotonic() > deadline:
                raise ReinsError(f"{state['inflight']} model calls were still in flight after {timeout} s.")
            time.sleep(DRAIN_CHECK_SECONDS)
            state = self._connection.get("/proxy/state")

    def resume(self) -> None:
        self._connection.post("/proxy/resume")

    def paused(self, *, timeout: float = 600) -> "Pause":
        """`pause` and `resume` around a weight update, for `with` or `async with`.

        If the block raises, the weights may be half written, so calls stay paused until `resume`, or the end of a
        later block.
        """
        return Pause(self, timeout)

    def close(self) -> None:
        self._connection.http.close()

    def __enter__(self: _Gateway) -> _Gateway:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _check_health(self) -> None:
        """Raises if it is known that waiting is in vain."""


class _Updates:
    """The `paused` blocks that are open. The last to end resumes, unless one of them failed."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open = 0
        self._may_resume = self._has_failed = False

    def begin(self, gateway: Gateway, timeout: float) -> None:
        with self._lock:
            if self._open == 0:
                # A block that never runs must not end the pause that a failed update left.
                self._may_resume = not gateway._connection.get("/proxy/state")["paused"]
                self._has_failed = False
            self._open += 1
        try:
            gateway.pause(timeout=timeout)
        except BaseException:
            self.end(gateway, "skipped")
            raise

    def end(self, gateway: Gateway, outcome: Literal["updated", "failed", "skipped"]) -> None:
        with self._lock:
            self._open -= 1
            self._may_resume |= outcome == "updated"
            self._has_failed |= outcome == "failed"
            if outcome == "failed":
                logging.getLogger(__package__).warning("An update failed, so calls stay paused until resume().")
            if self._open == 0 and self._may_resume and not self._has_failed:
                gateway.resume()


class Pause:
    def __init__(self, gateway: Gateway, timeout: float) -> None:
        self._gateway, self._updates, self._timeout = gateway, gateway._updates, timeout

    def __enter__(self) -> None:
        self._updates.begin(self._gateway, self._timeout)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._updates.end(self._gateway, "failed" if kind else "updated")

    async def __aenter__(self) -> None:
        entering = asyncio.ensure_future(asyncio.to_thread(self.__enter__))
        try:
            await asyncio.shield(entering)
        except asyncio.CancelledError:
            # The thread goes on, and would leave the gateway paused for good.
            await entering
            await asyncio.to_thread(self._updates.end, self._gateway, "skipped")
            raise

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        await asyncio.to_thread(self.__exit__, kind)
