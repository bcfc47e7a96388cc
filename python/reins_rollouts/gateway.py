import json
import os
import subprocess
import time
from collections.abc import AsyncIterable, Iterable, Sequence
from itertools import islice
from typing import Any, TypeVar

from .connection import Connection
from .errors import ReinsError, RequestRefused
from .pause import Pause, Updates
from .remote_run import TASKS_IN_A_REQUEST, RemoteRun
from .results import Json, Result
from .rollouts import Rollouts
from .run import Run
from .stream import Stream

DRAIN_CHECK_SECONDS = 0.02
# With those that start with `model_`, these are the flags of `reins run` that are members of a run's `model`.
MODEL_SETTINGS = ("temperature", "top_p", "seed", "max_output_tokens", "request")

_Gateway = TypeVar("_Gateway", bound="Gateway")
Tasks = Iterable[Any] | str | os.PathLike[str]


class Gateway:
    """A running `reins serve`. `url` and `key` default to REINS_URL and REINS_KEY.

    A loop waits `patience` seconds for a gateway that has gone away, or for a controller, before it raises.
    `reins` is the command that starts Reins, which only a path of tasks needs.
    """

    def __init__(
        self, url: str | None = None, key: str | None = None, *, patience: float = 60, reins: Sequence[str] = ("reins",)
    ) -> None:
        self.url = url or os.environ.get("REINS_URL") or "http://localhost:8080"
        self._connection = Connection(self.url, os.environ.get("REINS_KEY", "") if key is None else key, patience)
        self._reins, self._updates, self._rollouts = reins, Updates(), Rollouts(self._start)

    def run(self, tasks: Tasks, *, recipe: str | None = None, **rules: Any) -> Run:
        """Starts rollouts of a controller's recipe. `tasks` are any JSON values, or the path of a file or a folder.

        `rules` are those of POST /api/reins/runs, such as `name`, `samples`, `train`, `model`, `job` and `step`.
        A name that exists is refused, since its results would be old ones, unless `resume=True` asks for them.
        """
        rest = iter(self._listed(tasks, recipe))
        first = list(islice(rest, TASKS_IN_A_REQUEST))
        remote = self._connection.wait(self._start({"recipe": recipe, **_nested(rules), "tasks": first}))
        run, sent = Run(remote), len(first)
        try:
            while more := list(islice(rest, TASKS_IN_A_REQUEST)):
                self._connection.wait(remote.add(sent, more))
                sent += len(more)
        except BaseException:
            # The caller never gets the run, so could not stop it.
            run.stop()
            raise
        return run

    def stream(
        self,
        tasks: Tasks | AsyncIterable[Any],
        *,
        in_flight: int = 64,
        max_staleness: int | None = None,
        groups_per_step: int | None = None,
        recipe: str | None = None,
        **rules: Any,
    ) -> Stream:
        """Gives each task's group as it ends, and draws more tasks as groups are taken. `rules` are as for `run`.

        At most `in_flight` rollouts are started and not yet taken. No group is over `max_staleness` updates old when
        it is taken, provided that a step takes at least `groups_per_step` groups. By default that number is learnt.
        """
        limits = (
            ("in_flight", in_flight, 1),
            ("max_staleness", max_staleness, 0),
            ("groups_per_step", groups_per_step, 1),
        )
        for name, value, least in limits:
            if value is not None and (not isinstance(value, int) or value < least):
                raise RequestRefused(f"{name} must be a whole number of at least {least}, not {value!r}.")
        if rules.get("resume"):
            raise RequestRefused("A stream cannot be resumed. Start another with the same job= to continue its curve.")
        drawn = tasks if isinstance(tasks, AsyncIterable) else self._listed(tasks, recipe)
        job = rules.get("job") or rules.get("name") or time.strftime("training-%Y%m%d-%H%M%S")
        remote = self._connection.wait(self._start({"recipe": recipe, **_nested(rules), "job": job}))
        return Stream(remote, drawn, in_flight, max_staleness, groups_per_step)

    async def rollout(
        self, task: Any, *, model_url: str | None = None, recipe: str | None = None, **rules: Any
    ) -> Result:
        """Runs one task once. Cancelling this stops its agent. `rules` are as for `run`.

        `model_url` is this rollout's alone, as a trainer's session is. It gets no key, and no call but the agent's.
        """
        if rules.get("samples", 1) != 1 or rules.get("resume"):
            raise RequestRefused("A rollout is one new sample. For samples= or resume=, use run().")
        # Its caller sees each fault, and one caller's faults must not stop another's rollouts.
        request = {"recipe": recipe, "max_faults": 0, **_nested(rules), "samples": 1}
        return await self._connection.awaited(self._rollouts.result_of(task, model_url, request))

    def read_tasks(self, path: str | os.PathLike[str], *, recipe: str | None = None) -> list[Any]:
        """The tasks of a file, a folder or a git URL. Folders must be those of the recipe's `task_folders`."""
        recipe = recipe or self._connection.wait(self._only_recipe())
        command = [*self._reins, "tasks", "--url", self.url, "--recipe", recipe, "--", os.fspath(path)]
        try:
            done = subprocess.run(command, env={**os.environ, "REINS_KEY": self._connection.key}, capture_output=True)
        except FileNotFoundError:
            raise ReinsError(f"There is no command {command[0]}. Install Reins, or pass it as reins=.") from None
        if done.returncode != 0:
            raise RequestRefused(done.stderr.decode(errors="replace").strip().removeprefix("reins: "))
        return [json.loads(line) for line in done.stdout.splitlines()]

    def register_model(self, name: str, url: str, *, version: int = 0) -> None:
        """Names a server of the model being trained. Runs with `model=name` use it, and obey `pause`.

        If `version` is never given, a call's `policy_version` is the number of resumes before it.
        """
        self._connection.post("/api/models", [{"model": name, "endpoint": url, "version": version}])

    def remove_model(self, name: str, url: str) -> None:
        """Sends that server no more calls. Those in flight go on, and its rollouts move to the other replicas."""
        self._connection.wait(self._connection.ask("DELETE", "/api/models", params={"model": name, "endpoint": url}))

    def pause(self, *, timeout: float = 600, drain: bool = True) -> None:
        """Lets no new call through to a registered server. With `drain`, it waits for those in flight."""
        deadline = time.monotonic() + timeout
        request = {"reason": "weight update", "retry_after_seconds": 1, "drain": drain}
        state = self._connection.post("/proxy/pause", request)
        while drain and state["inflight"] > 0:
            if time.monotonic() > deadline:
                raise ReinsError(f"{state['inflight']} model calls were still in flight after {timeout} s.")
            time.sleep(DRAIN_CHECK_SECONDS)
            state = self._connection.get("/proxy/state")

    def resume(self) -> None:
        self._connection.post("/proxy/resume")

    def paused(self, *, timeout: float = 600, drain: bool = True) -> Pause:
        """`pause` and `resume` around a weight update, for `with` or `async with`.

        If the block raises, the weights may be half written, so calls stay paused until `resume`, or the end of a
        later block.
        """
        return Pause(self, timeout, drain)

    def close(self) -> None:
        """Cancels the streams, loops and rollouts that are still open."""
        self._connection.close()

    def __enter__(self: _Gateway) -> _Gateway:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _check_health(self) -> None:
        """Raises if it is known that waiting is in vain."""

    def _listed(self, tasks: Tasks, recipe: str | None) -> Iterable[Any]:
        if isinstance(tasks, (bytes, dict)):
            raise RequestRefused("tasks must be a list of tasks or a path, not one task.")
        return self.read_tasks(tasks, recipe=recipe) if isinstance(tasks, (str, os.PathLike)) else tasks

    async def _start(self, request: Json) -> RemoteRun:
        known = {"recipe": request["recipe"] or await self._only_recipe(), "resume": request.get("resume") or False}
        return await RemoteRun.start(self._connection, {"tasks": []} | request | known, self._check_health)

    async def _recipes(self) -> list[str]:
        return sorted({recipe["name"] for recipe in await self._connection.read("/api/reins/recipes")})

    async def _only_recipe(self) -> str:
        names = await self._recipes()
        if len(names) != 1:
            raise RequestRefused(f"Pass recipe=. The controllers have {', '.join(names) or 'none yet'}.")
        return names[0]


def _nested(rules: Json) -> Json:
    """Moves settings of the model, such as `model_url` and `temperature`, into `model`."""
    flat = [key for key in rules if key in MODEL_SETTINGS or (key.startswith("model_") and key != "model_patience_ms")]
    if not flat:
        return rules
    model = rules.get("model")
    if model is None:
        raise RequestRefused(f"{flat[0]}= needs model=.")
    settings = {key.removeprefix("model_"): rules[key] for key in flat if rules[key] is not None}
    others = {key: value for key, value in rules.items() if key not in flat}
    return others | {"model": ({"name": model} if isinstance(model, str) else model) | settings}
