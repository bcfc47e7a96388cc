"""Single rollouts. Those with the same rules share a run, and one request waits for them all."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from .errors import GatewayDown, ReinsError
from .remote_run import Reader, RemoteRun
from .results import Json, Result

RUNS_KEPT_MAX = 64


class Rollouts:
    """Everything here is for the connection's loop."""

    def __init__(self, start: Callable[[Json], Awaitable[RemoteRun]]) -> None:
        self._start = start
        self._by_rules: dict[str, _SharedRun] = {}

    async def result_of(self, task: Any, model_url: str | None, rules: Json) -> Result:
        key = json.dumps(rules, sort_keys=True)
        shared = self._by_rules.pop(key, None)
        if shared is None or shared.has_failed:
            shared = _SharedRun(lambda: self._start(rules))
        # One that is forgotten still serves those who wait for it.
        self._by_rules = dict([*self._by_rules.items(), (key, shared)][-RUNS_KEPT_MAX:])
        return await shared.result_of(task, model_url)


class _SharedRun:
    def __init__(self, start: Callable[[], Awaitable[RemoteRun]]) -> None:
        self._start = start
        self._reading: tuple[RemoteRun, Reader] | None = None
        self._adding = asyncio.Lock()
        self._count = 0
        self._endings: dict[int, asyncio.Future[Result]] = {}
        self._poller: asyncio.Task[None] | None = None
        self.has_failed = False

    async def result_of(self, task: Any, model_url: str | None) -> Result:
        # Shielded, since the gateway may get the task whether or not its answer is awaited.
        adding = asyncio.ensure_future(self._add(task, model_url))
        try:
            _, _, ending = await asyncio.shield(adding)
            return await ending
        except asyncio.CancelledError:
            with suppress(ReinsError):
                run, index, ending = await adding
                ending.cancel()
                await run.cancel(index)
            raise

    async def _add(self, task: Any, model_url: str | None) -> tuple[RemoteRun, int, asyncio.Future[Result]]:
        async with self._adding:
            if self._reading is None:
                run = await self._start()
                self._reading = run, Reader(run)
            run, reader = self._reading
            index = self._count
            # Before the request, since the result may overtake its answer.
            ending = self._endings[index] = asyncio.get_running_loop().create_future()
            run.own()
            try:
                await run.add(index, [task], model_url)
            except Exception as error:
                self._endings.pop(index, None)
                self.has_failed |= isinstance(error, GatewayDown)
                raise
            self._count += 1
        if self._poller is None or self._poller.done():
            self._poller = asyncio.ensure_future(self._poll(run, reader))
        return run, index, ending

    async def _poll(self, run: RemoteRun, reader: Reader) -> None:
        try:
            while self._endings:
                for result in await reader.read():
                    if (ending := self._endings.pop(result.index, None)) and not ending.done():
                        ending.set_result(result)
                if reader.stop:
                    raise reader.stop
            run.disown()
        except Exception as error:
            self.has_failed = True
            endings, self._endings = self._endings, {}
            for ending in endings.values():
                if not ending.done():
                    ending.set_exception(error)
            run.disown()
            with suppress(ReinsError):
                await run.cancel()
