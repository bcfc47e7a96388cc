from collections.abc import AsyncGenerator, Callable, Generator, Iterable
from contextlib import suppress
from typing import TypeVar

from .errors import ReinsError
from .remote_run import Reader, RemoteRun
from .results import Group, Grouping, Json, Result

_Item = TypeVar("_Item")


class Run:
    """Rollouts on a gateway. Iterate for results as they end, with `for` or `async for`.

    Leaving a loop before its end cancels the rest, which `resume=True` can run later.
    """

    def __init__(self, run: RemoteRun) -> None:
        self.name = run.name
        self._run, self._connection = run, run.connection

    def __iter__(self) -> Generator[Result, None, None]:
        return self._loop(list)

    def __aiter__(self) -> AsyncGenerator[Result, None]:
        return self._run.abandoned_with(self._async_loop(list))

    def groups(self) -> Generator[Group, None, None]:
        """Each task, once all its samples have ended."""
        return self._loop(Grouping(self._run.samples).completed_by)

    def agroups(self) -> AsyncGenerator[Group, None]:
        """As `groups`, for `async for`."""
        return self._run.abandoned_with(self._async_loop(Grouping(self._run.samples).completed_by))

    def summary(self) -> Json:
        """The figures of `reins report --json`, such as `mean`, `standard_error` and `left_out`."""
        return self._connection.wait(self._run.summary())

    def cancel(self, task: int | None = None, sample: int | None = None) -> None:
        """Cancels the task with this index, one sample of it, or else all that is left. It does not wait.

        Each cancelled rollout still gives a result, with the reason `cancelled` and no score.
        """
        self._connection.wait(self._run.cancel(task, sample))

    def stop(self) -> None:
        """Stops its agents and waits for their end. The rest stays queued, for `resume=True`."""
        self._connection.post(f"{self._run.path}/interrupt")
        self._connection.wait(self._run.stopped())

    def _loop(self, items_of: Callable[[list[Result]], Iterable[_Item]]) -> Generator[_Item, None, None]:
        reader = Reader(self._run)
        self._run.own()
        try:
            while not reader.is_done:
                yield from items_of(self._connection.wait(reader.read()))
        finally:
            if reader.is_done:
                self._run.disown()
            elif self._connection.can_wait():
                with suppress(ReinsError):
                    self._connection.wait(self._run.end())
        if reader.stop:
            raise reader.stop

    async def _async_loop(self, items_of: Callable[[list[Result]], Iterable[_Item]]) -> AsyncGenerator[_Item, None]:
        reader = Reader(self._run)
        self._run.own()
        try:
            while not reader.is_done:
                for item in items_of(await self._connection.awaited(reader.read())):
                    yield item
        finally:
            if reader.is_done:
                self._run.disown()
            else:
                with suppress(ReinsError):
                    await self._connection.awaited(self._run.end())
        if reader.stop:
            raise reader.stop
