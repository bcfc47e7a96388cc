"""What `Run`, `Stream` and `rollout` ask of a run on the gateway. Coroutines here are for the connection's loop."""

import os
import time
import weakref
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import quote

from .connection import TIMEOUT, Connection
from .errors import NoController, RunStopped
from .results import Json, Result

# How soon a loop learns that its controller has died, or that another thread has updated the weights.
POLL_SECONDS = 1
STOP_SECONDS_MAX = 60
TASKS_IN_A_REQUEST = 1000

_Loop = TypeVar("_Loop")


class RemoteRun:
    def __init__(self, connection: Connection, name: str, check_health: Callable[[], None]) -> None:
        self.connection, self.name, self.check_health = connection, name, check_health
        self.path = f"/api/reins/runs/{quote(name, safe='')}"
        self.rules: Json = {}
        self.is_cancelled = False
        self._pid = os.getpid()

    @classmethod
    async def start(cls, connection: Connection, request: Json, check_health: Callable[[], None]) -> "RemoteRun":
        check_health()
        run = cls(connection, (await connection.write("/api/reins/runs", request))["name"], check_health)
        run.rules = (await connection.read(run.path))["rules"]
        return run

    @property
    def samples(self) -> int:
        return self.rules.get("samples") or 1

    async def add(self, first_index: int, tasks: list[Any], model_url: str | None = None) -> None:
        for at in range(0, len(tasks), TASKS_IN_A_REQUEST):
            body = {"tasks": tasks[at : at + TASKS_IN_A_REQUEST], "first_index": first_index + at}
            body |= {"model_url": model_url} if model_url else {}
            await self.connection.repeat("POST", f"{self.path}/tasks", json=body, timeout=TIMEOUT)

    async def summary(self) -> Json:
        summary: Json = (await self.connection.read(self.path))["summary"]
        return summary

    async def cancel(self, task: int | None = None, sample: int | None = None) -> None:
        body: Json = {} if task is None else {"tasks": [task]}
        body |= {} if sample is None else {"sample": sample}
        # First, since a loop may see the run stop before this request is answered.
        self.is_cancelled |= not body
        await self.connection.write(f"{self.path}/cancel", body)

    async def stopped(self) -> None:
        """Waits until none of its agents is left."""
        deadline = time.monotonic() + STOP_SECONDS_MAX
        status = await self.connection.read(self.path)
        while not status["done"]:
            self.check_health()
            if time.monotonic() > deadline:
                raise NoController(f'The controllers of "{self.name}" did not stop it in {STOP_SECONDS_MAX} s.')
            status = await self.connection.read(self.path, after=status["version"], wait=POLL_SECONDS)

    async def end(self) -> None:
        # A forked data loader that exits must leave its parent's run alone.
        if self._pid != os.getpid():
            return
        await self.cancel()
        self.disown()
        await self.stopped()

    def own(self) -> None:
        """From now on, closing the gateway cancels what is left of the run."""
        self.connection.on_close.add(self.abandon)

    def disown(self) -> None:
        self.connection.on_close.discard(self.abandon)

    def abandon(self) -> None:
        """Cancels what is left of a run that is owned, and does not wait for its agents."""
        if self.abandon in self.connection.on_close and self._pid == os.getpid():
            self.disown()
            self.is_cancelled = True
            self.connection.post_on_close(f"{self.path}/cancel")

    def abandoned_with(self, loop: _Loop) -> _Loop:
        """After a `break`, Python closes an asynchronous generator only when its event loop is next free."""
        weakref.finalize(loop, self.abandon)
        return loop


class Reader:
    """One pass over a run's results, in the order of their ending."""

    def __init__(self, run: RemoteRun) -> None:
        self._run, self._after = run, 0
        self._served_at = time.monotonic()
        self.policy_version = 0
        # Nothing is running or will be, unless tasks are added. `stop` says why, if work is left.
        self.is_done = False
        self.stop: RunStopped | None = None

    async def read(self, wait: float = POLL_SECONDS) -> list[Result]:
        run = self._run
        run.check_health()
        page = await run.connection.read(f"{run.path}/results", after=self._after, wait=wait, trajectories=1)
        summary = await run.summary() if page["done"] or (wait and not page["rows"]) else {}
        if not summary.get("waiting"):
            self._served_at = time.monotonic()
        elif time.monotonic() - self._served_at > run.connection.patience:
            raise NoController(summary["waiting"])
        if page["done"] and (stop := summary["stop"]) and not run.is_cancelled:
            self.stop = RunStopped(f'The run "{run.name}" stopped: {stop["message"]}', stop["reason"])
        self._after, self.is_done, self.policy_version = page["next_after"], page["done"], page["policy_version"]
        return [Result.from_json(row) for row in page["rows"]]
