import json
import os
import re
import secrets
import shutil
import subprocess
import tempfile
import time
import weakref
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from .errors import GatewayDown, NoController, ReinsError
from .gateway import Gateway

RECIPE_NAME = "agent"
# A controller first imports what the recipe preloads, and may fetch an image.
START_SECONDS_MAX = 600
STOP_SECONDS_MAX = 60

Recipe = str | os.PathLike[str] | Mapping[str, Any]


class PrivateGateway(Gateway):
    """A gateway and a controller on this machine, which end with this process, and their agents with them.

    `recipe` is a recipe file, or its keys as a mapping. For several, give `recipes` by their names.
    `jobs` is how many rollouts run at once, of all recipes together.
    Results are deleted at the end unless `state` names a folder, which `reins view` can then show.
    `reins` is the command that starts Reins.
    """

    def __init__(
        self,
        recipe: Recipe | None = None,
        *,
        recipes: Mapping[str, Recipe] | None = None,
        jobs: int | None = None,
        state: str | os.PathLike[str] | None = None,
        reins: Sequence[str] = ("reins",),
    ) -> None:
        if (recipe is None) == (not recipes):
            raise ReinsError("A private gateway needs either a recipe, or several as recipes={NAME: RECIPE}.")
        named = dict(recipes or {}) if recipe is None else {RECIPE_NAME: recipe}
        if odd := [name for name in named if not re.fullmatch(r"[^\s=/\\]+", name)]:
            raise ReinsError(f"A recipe cannot be called {odd[0]!r}: a name has no space, slash or equals sign.")
        self._names = list(named)
        key = secrets.token_urlsafe(32)
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="reins-")))
            shared = ["--state", os.fspath(state or folder / "state"), "--die-with-parent"]
            serve = ["serve", "--host", "127.0.0.1", "--port", "0", "--fresh", "--hold-calls", *shared]
            self._server = _Service(stack, reins, serve, key, folder, GatewayDown)
            url = self._server.wait_for(r"Listening on (\S+)")[1]

            control = ["controller", "--url", url, "--jobs", str(jobs or os.cpu_count() or 1), *shared]
            for name, each in named.items():
                control += ["--recipe", f"{name}={'-' if isinstance(each, Mapping) else os.fspath(each)}"]
            mappings = [each for each in named.values() if isinstance(each, Mapping)]
            given = "\n---\n".join(json.dumps(each, default=os.fspath, ensure_ascii=False) for each in mappings)
            self._controller = _Service(stack, reins, control, key, folder, NoController, given)
            self._controller.wait_for("Taking work from")
            super().__init__(url, key, patience=0, reins=reins)
            self._end = weakref.finalize(self, _close, stack.pop_all(), os.getpid())

    def close(self) -> None:
        """Returns once every agent has ended."""
        try:
            super().close()
        finally:
            self._end()

    async def _recipes(self) -> list[str]:
        return self._names

    def _check_health(self) -> None:
        self._server.require_alive()
        self._controller.require_alive()


def _close(stack: ExitStack, owner: int) -> None:
    # A forked data loader that exits must leave its parent's gateway alone.
    if os.getpid() == owner:
        stack.close()


class _Service:
    """One long-lived command of Reins, known by its log."""

    def __init__(
        self,
        stack: ExitStack,
        reins: Sequence[str],
        arguments: list[str],
        key: str,
        folder: Path,
        failure: type[ReinsError],
        stdin: str = "",
    ) -> None:
        self._name, self._failure = f"reins {arguments[0]}", failure
        self._log = folder / f"{arguments[0]}.log"
        program = shutil.which(reins[0])
        if program is None:
            raise failure(f"There is no command {reins[0]}. Install Reins, or pass its command as reins=.")
        with self._log.open("wb") as log, tempfile.TemporaryFile() as given:
            given.write(stdin.encode())
            given.seek(0)
            self._process = subprocess.Popen(
                [program, *reins[1:], *arguments],
                env={**os.environ, "REINS_KEY": key, "REINS_LOG": "info"},
                stdin=given,
                stdout=log,
                stderr=log,
                # Ctrl-C is the trainer's to handle: it may want to finish its step.
                start_new_session=True,
            )
        stack.callback(self._stop)

    def wait_for(self, pattern: str) -> re.Match[str]:
        deadline = time.monotonic() + START_SECONDS_MAX
        while not (match := re.search(pattern, self._said())):
            self.require_alive()
            if time.monotonic() > deadline:
                raise self._failure(f"{self._name} did not start in {START_SECONDS_MAX} s: {self._said()}")
            time.sleep(0.02)
        return match

    def require_alive(self) -> None:
        if (status := self._process.poll()) is not None:
            raise self._failure(f"{self._name} ended with status {status}: {self._said()[-1000:]}")

    def _said(self) -> str:
        lines = self._log.read_text("utf-8", "replace").split("\n")[:-1] if self._log.exists() else []
        return "\n".join(json.loads(line)["msg"] if line.startswith('{"level"') else line for line in lines)

    def _stop(self) -> None:
        self._process.terminate()
        try:
            self._process.wait(STOP_SECONDS_MAX)
        except subprocess.TimeoutExpired:
            # Its agents end all the same: their keepers see it die.
            self._process.kill()
            self._process.wait()
