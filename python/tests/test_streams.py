import asyncio
import gc
import itertools
import os
import random
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest
from conftest import ROOT, needs, until
from test_runs import SCRIPTED, TALKER, Sleepers

from reins_rollouts import Gateway, GatewayDown, Group, PrivateGateway, RequestRefused, RunStopped
from reins_rollouts.pacing import Pacing

CALL = (
    'curl -sf -o /dev/null "$OPENAI_BASE_URL/chat/completions" -H "Authorization: Bearer $OPENAI_API_KEY" '
    """-d '{"messages": [{"role": "user", "content": "go"}]}'"""
)


def simulate(seed: int, max_staleness: int, step: int, is_told: bool) -> tuple[list[int], list[int], int]:
    """A tenth of the tasks are 30 times slower. Returns what was taken, how stale, and the most at once."""
    chance, pacing = random.Random(seed), Pacing(64, max_staleness, step if is_told else None)
    ends_at: dict[int, float] = {}
    started_at: list[int] = []
    taken, staleness, now, most = [], [], 0.0, 0
    while pacing.version < 40:
        for _ in range(pacing.room()):
            pacing.started_at[len(started_at)] = pacing.version
            ends_at[len(started_at)] = now + chance.random() * (30 if chance.random() < 0.1 else 1)
            started_at.append(pacing.version)
        most = max(most, len(pacing.started_at))
        index = pacing.take(index for index in pacing.started_at if ends_at[index] <= now)
        if index is None:
            now = min(end for end in ends_at.values() if end > now)
            continue
        taken.append(index)
        staleness.append(pacing.version - started_at[index])
        if len(taken) % step == 0:
            pacing.note_version(pacing.version + 1)
    return taken, staleness, most


@pytest.mark.parametrize("is_told", [True, False])
@pytest.mark.parametrize(("max_staleness", "step"), [(0, 4), (1, 1), (2, 4), (3, 7), (2, 40)])
def test_no_group_is_too_stale_and_none_is_dropped(max_staleness: int, step: int, is_told: bool) -> None:
    for seed in range(3):
        taken, staleness, most = simulate(seed, max_staleness, step, is_told)
        assert max(staleness) <= max_staleness
        assert set(range((39 - max_staleness) * min(step, 64 // (max_staleness + 1)))) <= set(taken)
        assert most == min(64, (max_staleness + 1) * step) or max_staleness == 0


def test_a_slow_task_is_waited_for_and_the_job_has_a_curve(model_url: str) -> None:
    def tasks() -> Iterator[dict[str, str]]:
        for index in itertools.count():
            yield {"agent": f"{CALL}; sleep {2 if index == 1 else 0}; echo {index % 2} > $REINS_REWARD_FILE"}

    async def train(gateway: Gateway) -> list[Group]:
        groups = []
        rules: dict[str, Any] = {"samples": 2, "train": True, "model": "m", "job": "j"}
        async for group in gateway.stream(tasks(), in_flight=16, max_staleness=1, **rules):
            groups.append(group)
            if len(groups) % 2 == 0:
                async with gateway.paused(drain=False):
                    pass
            if len(groups) == 10:
                return groups
        raise AssertionError("the stream ended")

    with PrivateGateway(SCRIPTED, jobs=8) as gateway:
        gateway.register_model("m", model_url)
        groups = asyncio.run(train(gateway))
        [checked] = gateway.run([{"agent": CALL}], model="m", job="j")
        curves = gateway._connection.get("/api/reins/job?job=j")
        runs = gateway._connection.get("/api/reins/overview")["runs"]
    assert [group.index for group in groups].index(1) == 3
    assert max(group.staleness or 0 for group in groups) == 1
    for number, group in enumerate(groups):
        oldest = min(result.trajectories[0].calls[0].policy_version for result in group.results)
        assert group.staleness == number // 2 - oldest
    assert (checked.policy_version, checked.trajectories) == (5, [])
    first = curves["training"][0]
    assert (first["step"], first["scored"], first["score"], first["no_signal"]) == (0, 8, 0.5, 1)
    assert first["staleness"] == sum(group.staleness or 0 for group in groups if group.index < 4) / 4
    assert [(point["step"], point["score"]) for point in curves["validation"]] == [(5, 1)]
    assert [(run["queuing"], run["running"]) for run in runs] == [(0, 0)]


def test_a_step_of_which_nothing_is_taken_yet_has_no_staleness() -> None:
    with PrivateGateway({"command": ["true"]}) as gateway:
        stream = gateway.stream(itertools.count(), max_staleness=1, groups_per_step=1, train=True, job="j")
        next(stream)
        with gateway.paused():
            pass
        next(stream)

        def staleness() -> list[float | None]:
            return [point["staleness"] for point in gateway._connection.get("/api/reins/job?job=j")["training"]]

        until(lambda: staleness() == [0, None])


def test_a_stream_draws_only_what_is_in_flight_and_ends_with_its_tasks() -> None:
    drawn = []

    async def tasks() -> AsyncIterator[dict[str, str]]:
        for index in range(7):
            drawn.append(index)
            yield {"agent": "true"}

    async def ahead(gateway: Gateway) -> list[int]:
        return [len(drawn) async for _ in gateway.stream(tasks(), samples=2, in_flight=6)]

    with PrivateGateway(SCRIPTED) as gateway:
        assert asyncio.run(ahead(gateway)) == [3, 4, 5, 6, 7, 7, 7]
        assert sorted(group.index for group in gateway.stream([{"agent": "true"}] * 3, in_flight=1)) == [0, 1, 2]
        with pytest.raises(RequestRefused, match="in_flight must be"):
            gateway.stream([], in_flight=0)
        with pytest.raises(RequestRefused, match="step needs"):
            gateway.run([], step=1)


def test_a_stream_that_stops_itself_says_why() -> None:
    recipe = {"command": ["true"], "setup": "exit 1"}
    with PrivateGateway(recipe, jobs=1) as gateway, pytest.raises(RunStopped, match="2 infrastructure faults"):
        list(gateway.stream(itertools.count(), max_faults=2))


@pytest.mark.parametrize("kind", ["stream", "run"])
def test_leaving_a_loop_leaves_nothing_queued_though_the_event_loop_stays_busy(kind: str) -> None:
    sleepers = Sleepers()

    async def leave(gateway: Gateway) -> None:
        work = getattr(gateway, kind)(sleepers.tasks + sleepers.tasks[:1] * 20)
        async for _ in work:
            assert sleepers.alive()
            break
        assert work.summary()["queuing"] == 0
        until(lambda: not sleepers.alive())

    with PrivateGateway(SCRIPTED, jobs=2) as gateway:
        asyncio.run(leave(gateway))


def test_a_run_whose_loop_was_left_can_be_resumed() -> None:
    tasks = [{"agent": "true"}, *[{"agent": "[ -e again ] || sleep 99"}] * 3]
    with PrivateGateway(SCRIPTED, jobs=1) as gateway:
        for _ in gateway.run(tasks, name="left"):
            break
        Path("again").touch()
        assert [result.score for result in gateway.run(tasks, name="left", resume=True)] == [1] * 4


def test_closing_a_gateway_cancels_its_streams() -> None:
    with PrivateGateway(SCRIPTED, jobs=1) as private:
        with Gateway(private.url, private._connection.key) as gateway:
            stream = gateway.stream([{"agent": "true"}, *[{"agent": "sleep 99"}] * 5])
            next(stream)
        assert private._connection.get(f"/api/reins/runs/{stream.name}")["summary"]["queuing"] == 0
        with pytest.raises(GatewayDown, match="closed"):
            gateway.resume()


def test_a_gateway_that_is_dropped_leaves_no_thread() -> None:
    before = set(threading.enumerate())
    Gateway("http://127.0.0.1:9")
    gc.collect()
    until(lambda: set(threading.enumerate()) <= before)


def test_a_sample_a_task_or_the_rest_can_be_cancelled() -> None:
    with PrivateGateway(SCRIPTED, jobs=8) as gateway:
        run = gateway.run([{"agent": "sleep 99"}] * 3, samples=2)
        results = iter(run)
        run.cancel(task=1, sample=1)
        assert (first := next(results)).reason == "cancelled"
        assert (first.index, first.sample, first.score) == (1, 1, None)
        run.cancel(task=2)
        assert [next(results).index, next(results).index] == [2, 2]
        with pytest.raises(RequestRefused, match="no sample 2"):
            run.cancel(task=0, sample=2)
        run.cancel()
        assert sorted((result.index, result.sample) for result in results) == [(0, 0), (0, 1), (1, 0)]


def test_rollouts_share_a_run_and_each_has_its_own_model(model_url: str) -> None:
    async def roll_out(gateway: Gateway) -> list[Any]:
        urls = [model_url, model_url.replace("/v1", "/nine")] * 3
        calls = [gateway.rollout({"r": n}, model="m", model_url=url, train=True) for n, url in enumerate(urls)]
        return await asyncio.gather(*calls, gateway.rollout({}, model="m", train=True), return_exceptions=True)

    with PrivateGateway(TALKER) as gateway:
        *results, refused = asyncio.run(roll_out(gateway))
        assert len(gateway._connection.get("/api/reins/overview")["runs"]) == 1
    assert [(each.score, each.trajectories[0].token_ids[-1]) for each in results] == list(enumerate([7, 9] * 3))
    assert isinstance(refused, RequestRefused)


def test_cancelling_a_rollout_stops_its_agent_alone() -> None:
    sleepers = Sleepers()

    async def cancel(gateway: Gateway) -> str:
        sleeper = asyncio.ensure_future(gateway.rollout(sleepers.tasks[0]))
        other = asyncio.ensure_future(gateway.rollout({"agent": "until [ -e go ]; do sleep 0.05; done"}))
        await asyncio.to_thread(until, sleepers.alive)
        sleeper.cancel()
        await asyncio.to_thread(until, lambda: not sleepers.alive())
        Path("go").touch()
        return (await other).state

    with PrivateGateway(SCRIPTED, jobs=2) as gateway:
        assert asyncio.run(cancel(gateway)) == "succeeded"


def test_open_runs_take_no_thread_and_delay_no_rollout() -> None:
    async def beside_open_runs(gateway: Gateway) -> float:
        asyncio.get_running_loop().set_default_executor(executor := ThreadPoolExecutor(1))
        executor.shutdown()
        runs = [gateway.run([{"agent": "sleep 99"}]) for _ in range(64)]
        loops = [asyncio.ensure_future(anext(aiter(run))) for run in runs]
        await asyncio.sleep(0.5)
        began = time.monotonic()
        assert (await gateway.rollout({"agent": "true"})).score == 1
        assert not any(loop.done() for loop in loops)
        print(f"a rollout took {(seconds := time.monotonic() - began):.2f} s")
        return seconds

    with PrivateGateway(SCRIPTED, jobs=65) as gateway:
        assert asyncio.run(beside_open_runs(gateway)) < 15


def test_a_private_gateway_has_several_recipes_and_reads_a_path_of_tasks() -> None:
    Path("tasks.csv").write_text("word\nhello\n")
    Path("file.yaml").write_text("command: [echo, file]")
    recipes = {"one": {"command": ["echo", "{{word}}"]}, "file": "file.yaml", "two": {"command": ["echo", "two"]}}
    with PrivateGateway(recipes=recipes) as gateway:
        said = [result.output.strip() for name in recipes for result in gateway.run("tasks.csv", recipe=name)]
        assert said == ["hello", "file", "two"]
        with pytest.raises(RequestRefused, match="one, file, two"):
            gateway.run([1])
        with pytest.raises(RequestRefused, match="task_folders"):
            gateway.run(ROOT / "examples/harbor/tasks", recipe="two")


def test_task_folders_run_with_their_own_tests(monkeypatch: pytest.MonkeyPatch) -> None:
    image = os.environ.get("REINS_TEST_DEBIAN")
    needs("bubblewrap and REINS_TEST_DEBIAN", shutil.which("bwrap") and image)
    monkeypatch.setenv("REINS_IMAGES", str(Path("images").resolve()))
    for word in "yes", "no":
        (folder := Path("tasks", word, "tests")).mkdir(parents=True)
        (folder.parent / "task.toml").write_text("")
        (folder.parent / "instruction.md").write_text(word)
        (folder / "test.sh").write_text("grep -c yes /said > /logs/verifier/reward.txt")
    command = ["sh", "-c", 'echo "$0" > /said', "{{instruction}}"]
    with PrivateGateway(
        {"command": command, "task_folders": "tasks", "image": image, "engine": "bubblewrap"}
    ) as gateway:
        scores = {group.input["name"]: group.results[0].score for group in gateway.stream("tasks")}
    assert scores == {"yes": 1, "no": 0}


def test_a_removed_replica_gets_no_more_calls(model_url: str) -> None:
    nine = model_url.replace("/v1", "/nine")
    with PrivateGateway(TALKER) as gateway:
        for url in model_url, nine:
            gateway.register_model("m", url)
        gateway.remove_model("m", model_url)
        run = gateway.run([{"r": 1}], samples=6, train=True, model="m", temperature=0.5)
        assert {(each.trajectories[0].token_ids[-1], each.trajectories[0].temperature) for each in run} == {(9, 0.5)}
        with pytest.raises(RequestRefused, match="No such server"):
            gateway.remove_model("m", model_url)


def test_a_program_that_exits_inside_its_loop_leaves_nothing_queued() -> None:
    with PrivateGateway(SCRIPTED, jobs=1) as gateway:
        by_name = gateway.url.replace("127.0.0.1", "localhost")
        code = (
            "import reins_rollouts as r\n"
            "tasks = [{'agent': 'true'}] + [{'agent': 'sleep 99'}] * 5\n"
            f"loop = iter(r.Gateway({by_name!r}).stream(tasks, name='left'))\nnext(loop)"
        )
        variables = {**os.environ, "REINS_KEY": gateway._connection.key}
        subprocess.run([sys.executable, "-c", code], env=variables, check=True, timeout=30)
        assert gateway._connection.get("/api/reins/runs/left")["summary"]["queuing"] == 0
