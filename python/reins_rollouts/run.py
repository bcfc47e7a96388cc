import asyncio
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import aclosing, closing, suppress
from typing import Any
from urllib.parse import quote

from .connection import Connection
from .errors import NoController, ReinsError, RunStopped
from .results import Group, Json, Result

# Short, since a thread that waits for news cannot be cancelled.
POLL_SECONDS = 1
STOP_SECONDS_MAX = 60


class Run:
    """Rollouts on a gateway. Iterate for results as they end, with `for` or `async for`.

    Leaving a loop before its end stops the run, as Ctrl-C stops `reins run`.
    """

    def __init__(self, connection: Connection, name: str, check_health: Callable[[], None]) -> None:
        self.name = name
        self._connection, self._check_health = connection, check_health
        self._path = f"/api/reins/runs/{quote(name, safe='')}"
        self._rules: Json = connection.get(self._path)["rules"]

    def __iter__(self) -> Generator[Result, None, None]:
        reader = _Reader(self)
        try:
            while not reader.is_done:
                if result := reader.read():
                    yield result
        finally:
            if not reader.is_done:
                with suppress(ReinsError):
                    self.stop()

    async def __aiter__(self) -> AsyncGenerator[Result, None]:
        reader = _Reader(self)
        try:
            while not reader.is_done:
                if result := await asyncio.to_thread(reader.read):
                    yield result
        finally:
            if not reader.is_done:
                with suppress(ReinsError):
                    await asyncio.to_thread(self.stop)

    def groups(self) -> Generator[Group, None, None]:
        """Each task, once all its samples have ended."""
        partial: dict[int, list[Result]] = {}
        with closing(iter(self)) as results:
            for result in results:
                if group := self._completed(partial, result):
                    yield group

    async def agroups(self) -> AsyncGenerator[Group, None]:
        """As `groups`, for `async for`."""
        partial: dict[int, list[Result]] = {}
        async with aclosing(aiter(self)) as results:
            async for result in results:
                if group := self._completed(partial, result):
                    yield group

    def summary(self) -> Json:
        """The figures of `reins report --json`, such as `mean`, `standard_error` and `left_out`."""
        summary: Json = self._connection.get(self._path)["summary"]
        return summary

    def stop(self) -> None:
        """Stops its agents and waits for their end. The rest stays queued, for `resume=True`."""
        self._connection.post(f"{self._path}/interrupt")
        deadline = time.monotonic() + STOP_SECONDS_MAX
        status = self._connection.get(self._path)
        while not status["done"]:
            self._check_health()
            if time.monotonic() > deadline:
                raise NoController(f'The controllers of "{self.name}" did not stop it in {STOP_SECONDS_MAX} s.')
            status = self._connection.get(self._path, after=status["version"], wait=POLL_SECONDS)

    def _completed(self, partial: dict[int, list[Result]], result: Result) -> Group | None:
        partial.setdefault(result.index, []).append(result)
        if len(partial[result.index]) < (self._rules.get("samples") or 1):
            return None
        return Group(result.index, result.input, sorted(partial.pop(result.index), key=lambda each: each.sample))


class _Reader:
    """One pass over a run's results. Each `read` is one short wait, so both kinds of loop can share it."""

    def __init__(self, run: Run) -> None:
        self._run, self._connection = run, run._connection
        self._rows: deque[Json] = deque()
        self._page: dict[str, Any] = {"next_after": 0, "done": False}
        self._served_at = time.monotonic()
        self.is_done = False

    def read(self) -> Result | None:
        if self._rows:
            return self._with_trajectories(self._rows.popleft())
        if self._page["done"]:
            self.is_done = True
            if stop := self._run.summary()["stop"]:
                raise RunStopped(f'The run "{self._run.name}" stopped: {stop["message"]}', stop["reason"])
            return None
        self._run._check_health()
        path = f"{self._run._path}/results"
        self._page = self._connection.get(path, after=self._page["next_after"], wait=POLL_SECONDS)
        self._rows.extend(self._page["rows"])
        why_waiting = None if self._rows else self._run.summary()["waiting"]
        if not why_waiting:
            self._served_at = time.monotonic()
        elif time.monotonic() - self._served_at > self._connection.patience:
            raise NoController(why_waiting)
        return None

    def _with_trajectories(self, row: Json) -> Result:
        is_trainable = self._run._rules.get("train") and row["score"] is not None
        path = f"/api/reins/rollouts/{row['rollout_id']}/trajectories"
        return Result.from_json(row, self._connection.get(path) if is_trainable else [])
