import asyncio
import atexit
import os
import threading
import time
import weakref
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

import httpx

from .errors import GatewayDown, KeyRefused, RequestRefused

RETRY_SECONDS = 0.5
# Queuing or cancelling a million rollouts takes a while.
TIMEOUT = httpx.Timeout(600, connect=10)
READ_TIMEOUT = httpx.Timeout(60, connect=10)
# Each open run keeps one request waiting, so a limit on connections would be a limit on runs.
LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=20)

_Value = TypeVar("_Value")
Work = Coroutine[Any, Any, _Value]


class Connection:
    """Requests to one gateway, with each failure as the exception that names its cause.

    They are made on one thread with an event loop of its own. So plain and asynchronous callers share one
    implementation and no wait takes a thread.
    """

    def __init__(self, url: str, key: str, patience: float) -> None:
        self.url, self.key, self.patience = url, key, patience
        # What must still be told to the gateway if the connection is closed now.
        self.on_close: set[Callable[[], None]] = set()
        self._is_closed = False
        self._options: dict[str, Any] = {
            "base_url": url,
            "headers": {"Authorization": f"Bearer {key}"} if key else {},
            # HTTP_PROXY must not be sent the key of a gateway on this machine.
            "trust_env": httpx.URL(url).host not in ("localhost", "127.0.0.1", "::1"),
        }
        self._start()
        _OPEN.add(self)

    def _start(self) -> None:
        self._http = httpx.AsyncClient(**self._options, limits=LIMITS)
        self._loop, self._pid = asyncio.new_event_loop(), os.getpid()
        self._thread = threading.Thread(target=_serve, args=[self._loop], name="reins", daemon=True)
        self._thread.start()
        # So that a gateway which is dropped, and never closed, leaves no thread.
        self._stop = weakref.finalize(self, self._loop.call_soon_threadsafe, self._loop.stop)
        self._stop.atexit = False

    def submit(self, work: Work[_Value]) -> Future[_Value]:
        if self._is_closed:
            work.close()
            raise GatewayDown(f"The connection to the gateway at {self.url} is closed.")
        if self._pid != os.getpid():
            # A fork has none of its parent's threads, and must not end its parent's work.
            self.on_close = set()
            self._start()
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def wait(self, work: Work[_Value]) -> _Value:
        future = self.submit(work)
        try:
            return future.result()
        finally:
            future.cancel()

    async def awaited(self, work: Work[_Value]) -> _Value:
        return await asyncio.wrap_future(self.submit(work))

    def can_wait(self) -> bool:
        """The garbage collector may call from the connection's own thread."""
        return threading.current_thread() is not self._thread

    def get(self, path: str) -> Any:
        return self.wait(self.read(path))

    def post(self, path: str, body: Any = None) -> Any:
        return self.wait(self.write(path, body))

    def post_on_close(self, path: str) -> None:
        """Without the loop, which cannot look a name up once Python is exiting. Nobody would hear of a failure."""
        with suppress(httpx.HTTPError), httpx.Client(**self._options) as client:
            client.post(path, json={}, timeout=READ_TIMEOUT)

    def close(self) -> None:
        if not self._is_closed and self._pid == os.getpid():
            for callback in list(self.on_close):
                callback()
            ending = self.submit(self._end())
            self._is_closed = True
            ending.result()
            self._stop.detach()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()

    async def _end(self) -> None:
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await self._http.aclose()

    # The rest is for the connection's own loop.

    async def write(self, path: str, body: Any = None) -> Any:
        return await self.ask("POST", path, json={} if body is None else body, timeout=TIMEOUT)

    async def read(self, path: str, **query: float) -> Any:
        return await self.repeat("GET", path, params=query or None, timeout=READ_TIMEOUT)

    async def repeat(self, method: str, path: str, **request: Any) -> Any:
        """Waits out a restart of the gateway. For a request that is safe to repeat."""
        deadline = None
        while True:
            try:
                return await self.ask(method, path, **request)
            except GatewayDown:
                deadline = deadline or time.monotonic() + self.patience
                if time.monotonic() >= deadline:
                    raise
                await asyncio.sleep(RETRY_SECONDS)

    async def ask(self, method: str, path: str, **request: Any) -> Any:
        try:
            response = await self._http.request(method, path, **request)
        except httpx.TransportError as error:
            raise GatewayDown(f"Cannot reach the gateway at {self.url}: {_cause(error)}") from error
        if response.status_code in (401, 403):
            raise KeyRefused(f"The gateway at {self.url} refused the key. Pass key=, or set REINS_KEY.")
        if response.is_server_error:
            raise GatewayDown(f"The gateway at {self.url} answered {response.status_code}: {response.text[:500]}")
        try:
            answer = response.json() if response.content else None
        except ValueError:
            raise GatewayDown(f"What answers at {self.url} is not a Reins gateway.") from None
        if not response.is_success:
            raise RequestRefused(_complaint(answer) or f"{self.url} answered {response.status_code}.")
        return answer


_OPEN: weakref.WeakSet[Connection] = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    """Any later, their threads no longer run, and a loop that was then collected would wait for ever."""
    for connection in list(_OPEN):
        connection.close()


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    loop.run_forever()
    loop.close()


def _cause(error: BaseException) -> str:
    """The system's own words, such as "Connection refused", lie under several vaguer errors."""
    inner: BaseException | None = error
    while inner:
        if isinstance(inner, ConnectionError) and inner.errno:
            return os.strerror(inner.errno)
        inner = next(iter(getattr(inner, "exceptions", [])), inner.__cause__ or inner.__context__)
    return str(error) or type(error).__name__


def _complaint(answer: Any) -> str | None:
    detail = answer.get("detail") if isinstance(answer, dict) else None
    if not isinstance(detail, list):
        return detail and str(detail)
    return "; ".join(f"{'.'.join(map(str, each['loc'][1:])) or 'request'}: {each['msg']}" for each in detail)
