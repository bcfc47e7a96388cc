import asyncio
import logging
import threading
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from .gateway import Gateway


class Updates:
    """The `paused` blocks that are open. The last to end resumes, unless one of them failed."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open = 0
        self._may_resume = self._has_failed = False

    def begin(self, gateway: "Gateway", timeout: float, drain: bool) -> None:
        with self._lock:
            if self._open == 0:
                # A block that never runs must not end the pause that a failed update left.
                self._may_resume = not gateway._connection.get("/proxy/state")["paused"]
                self._has_failed = False
            self._open += 1
        try:
            gateway.pause(timeout=timeout, drain=drain)
        except BaseException:
            self.end(gateway, "skipped")
            raise

    def end(self, gateway: "Gateway", outcome: Literal["updated", "failed", "skipped"]) -> None:
        with self._lock:
            self._open -= 1
            self._may_resume |= outcome == "updated"
            self._has_failed |= outcome == "failed"
            if outcome == "failed":
                logging.getLogger(__package__).warning("An update failed, so calls stay paused until resume().")
            if self._open == 0 and self._may_resume and not self._has_failed:
                gateway.resume()


class Pause:
    def __init__(self, gateway: "Gateway", timeout: float, drain: bool) -> None:
        self._gateway, self._updates, self._timeout, self._drain = gateway, gateway._updates, timeout, drain

    def __enter__(self) -> None:
        self._updates.begin(self._gateway, self._timeout, self._drain)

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
