import logging
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Generator, Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from .errors import ReinsError
from .pacing import Pacing
from .remote_run import POLL_SECONDS, Reader, RemoteRun
from .results import Group, Grouping, Json


class Stream:
    """The groups of tasks that may be endless, for `async for` or `for`. Leaving the loop cancels the rest."""

    def __init__(
        self,
        run: RemoteRun,
        tasks: Iterable[Any] | AsyncIterable[Any],
        in_flight: int,
        max_staleness: int | None,
        groups_per_step: int | None,
    ) -> None:
        self.name: str = run.name
        self.job: str = run.rules["job"]
        self._run, self._connection, self._reader = run, run.connection, Reader(run)
        self._tasks = aiter(tasks) if isinstance(tasks, AsyncIterable) else iter(tasks)
        self._max_staleness, self._has_warned = max_staleness, False
        self._pacing = Pacing(max(1, in_flight // run.samples), max_staleness, groups_per_step)
        self._grouping = Grouping(run.samples)
        self._finished: dict[int, Group] = {}
        # Kept until the gateway has them, so that a wait which is cancelled loses no task.
        self._unsent: list[Any] = []
        self._sent = 0
        run.own()

    def __aiter__(self) -> AsyncGenerator[Group, None]:
        return self._run.abandoned_with(self._async_loop())

    def __iter__(self) -> Generator[Group, None, None]:
        try:
            while group := next(self, None):
                yield group
        finally:
            if self._connection.can_wait():
                self.close()

    async def __anext__(self) -> Group:
        wait = 0
        while not self._run.is_cancelled:
            await self._connection.awaited(self._read(wait))
            if isinstance(self._tasks, AsyncIterator):
                with suppress(StopAsyncIteration):
                    while self._room():
                        self._unsent.append(await anext(self._tasks))
            else:
                self._unsent += islice(self._tasks, self._room())
            await self._connection.awaited(self._send())
            if not self._pacing.started_at or self._run.is_cancelled:
                break
            if group := self._take():
                return group
            wait = POLL_SECONDS
        raise StopAsyncIteration

    def __next__(self) -> Group:
        if isinstance(self._tasks, AsyncIterator):
            raise TypeError("These tasks are asynchronous, so the stream needs `async for`.")
        wait = 0
        while not self._run.is_cancelled:
            self._connection.wait(self._read(wait))
            self._unsent += islice(self._tasks, self._room())
            self._connection.wait(self._send())
            if not self._pacing.started_at or self._run.is_cancelled:
                break
            if group := self._take():
                return group
            wait = POLL_SECONDS
        raise StopIteration

    def cancel(self, task: int | None = None, sample: int | None = None) -> None:
        """As a run's `cancel`. Tasks are numbered as they were drawn. With no task, it also ends the loop."""
        self._connection.wait(self._run.cancel(task, sample))

    def summary(self) -> Json:
        return self._connection.wait(self._run.summary())

    def close(self) -> None:
        """Cancels the rest, and waits until its agents have ended."""
        with suppress(ReinsError):
            self._connection.wait(self._run.end())

    async def aclose(self) -> None:
        with suppress(ReinsError):
            await self._connection.awaited(self._run.end())

    async def _async_loop(self) -> AsyncGenerator[Group, None]:
        try:
            while group := await anext(self, None):
                yield group
        finally:
            await self.aclose()

    def _room(self) -> int:
        return max(0, self._pacing.room() - len(self._unsent))

    async def _read(self, wait: float) -> None:
        self._finished |= {group.index: group for group in self._grouping.completed_by(await self._reader.read(wait))}
        self._pacing.note_version(self._reader.policy_version)
        if self._reader.stop:
            raise self._reader.stop

    async def _send(self) -> None:
        indexes = range(self._sent, self._sent + len(self._unsent))
        await self._run.add(self._sent, self._unsent)
        self._pacing.started_at |= dict.fromkeys(indexes, self._pacing.version)
        self._sent, self._unsent = indexes.stop, []

    def _take(self) -> Group | None:
        index = self._pacing.take(self._finished)
        if index is None:
            return None
        group, now = self._finished.pop(index), self._pacing.version
        versions = [result.policy_version for result in group.results if result.policy_version is not None]
        staleness = max(0, now - min(versions, default=now))
        if self._max_staleness is not None and staleness > self._max_staleness and not self._has_warned:
            self._has_warned = True
            logging.getLogger(__package__).warning(
                "A group is %d updates old, since a step took fewer groups than expected. "
                "Set groups_per_step to the fewest that a step takes.",
                staleness,
            )
        # Only the dashboard needs this, so the trainer does not wait for it.
        taken = {"task": index, "staleness": staleness}
        self._connection.submit(self._connection.write(f"{self._run.path}/taken", taken))
        return replace(group, staleness=staleness)
