import asyncio
import random
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import pytest
from conftest import until

from reins_rollouts import (
    Gateway,
    GatewayDown,
    KeyRefused,
    NoController,
    PrivateGateway,
    RequestRefused,
    RunStopped,
)

SCRIPTED = {"command": ["sh", "-c", "{{agent}}"]}
TWO_TURNS = """
import json, os, urllib.request
messages = []
for _ in range(2):
    messages.append({"role": "user", "content": "go"})
    body = json.dumps({"model": "m", "messages": messages}).encode()
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
    messages.append(json.load(urllib.request.urlopen(request))["choices"][0]["message"])
"""
TALKER = {
    "command": [sys.executable, "-c", TWO_TURNS],
    "check": 'echo "$R" > "$REINS_REWARD_FILE"',
    "env": {"R": "input.r"},
}


class Sleepers:
    """Tasks that leave a daemon and wait, after one that ends once they all have."""

    def __init__(self) -> None:
        self.mark = f"250.{random.randrange(10**8, 10**9)}"
        waiter = {"agent": f"setsid sleep {self.mark} & touch started; wait"}
        self.tasks = [waiter, {"agent": "until [ -e started ]; do sleep 0.05; done; sleep 0.2"}]

    def alive(self) -> bool:
        return f"\nsleep {self.mark}" in subprocess.check_output(["ps", "-axo", "args"], text=True)


def test_results_come_as_they_end() -> None:
    tasks = [{"agent": "until [ -e seen ]; do sleep 0.05; done; exit 3"}, {"agent": "echo héllo"}]
    with PrivateGateway(SCRIPTED, jobs=2) as gateway:
        results = []
        for result in gateway.run(tasks):
            results.append(result)
            Path("seen").touch()
    assert [(each.index, each.state, each.fault) for each in results] == [
        (1, "succeeded", None),
        (0, "failed", "agent"),
    ]
    assert (results[0].input, results[0].output.strip()) == (tasks[1], "héllo")


def test_tasks_are_sent_in_parts_and_a_recipe_can_be_a_file() -> None:
    Path("recipe.yaml").write_text("command: [true]")
    with PrivateGateway("recipe.yaml") as gateway:
        assert sorted(result.input for result in gateway.run(n for n in range(1500))) == list(range(1500))


def test_groups_have_trajectories_unless_there_is_no_score(model_url: str) -> None:
    with PrivateGateway(TALKER) as gateway:
        run = gateway.run([{"r": 0.5}, {"r": "broken"}], samples=3, train=True, model={"name": "m", "url": model_url})
        scored, unscored = sorted(run.groups(), key=lambda group: group.index)
        assert (run.summary()["mean"], run.summary()["left_out"]) == (0.5, 3)
    assert [(result.sample, result.reward) for result in scored.results] == [(0, 0.5), (1, 0.5), (2, 0.5)]
    [trajectory] = scored.results[0].trajectories
    assert (trajectory.token_ids, trajectory.loss_mask) == ([1, 7, 1, 7], [0, 1, 0, 1])
    assert trajectory.log_probs == [0, -0.5, 0, -0.5]
    assert [(result.reward, result.trajectories) for result in unscored.results] == [(None, [])] * 3


def test_a_crash_is_trained_on_as_0_and_a_mere_exit_is_no_pass(model_url: str) -> None:
    endings = ["pass", "raise SystemExit(3)", "open(os.environ['REINS_REWARD_FILE'], 'w').write('0.75')"]
    recipe = {"command": [sys.executable, "-c", TWO_TURNS + "exec(os.environ['END'])"], "env": {"END": "input.end"}}
    with PrivateGateway(recipe, jobs=1) as gateway:
        run = gateway.run([{"end": end} for end in endings], train=True, model={"name": "m", "url": model_url})
        results = [(result.score, result.reward, len(result.trajectories)) for result in run]
        assert run.summary()["mean"] == 0.25
    assert results == [(0, None, 1), (0, None, 1), (0.75, 0.75, 1)]


@pytest.mark.parametrize("is_registered", [True, False])
def test_a_pause_holds_calls_and_raises_the_policy_version(model_url: str, is_registered: bool) -> None:
    model = "m" if is_registered else {"name": "m", "url": model_url}

    async def versions(gateway: Gateway) -> list[int]:
        async with gateway.paused():
            run = gateway.run([{"r": 1}], recipe="agent", samples=2, train=True, model=model)
            await asyncio.sleep(1)
            assert run.summary()["usage"]["calls"] == 0
        [group] = [group async for group in run.agroups()]
        return [call.policy_version for result in group.results for call in result.trajectories[0].calls]

    with PrivateGateway(TALKER) as gateway:
        gateway.register_model("m", model_url)
        assert [asyncio.run(versions(gateway)) for _ in range(2)] == [[1] * 4, [2] * 4]


def is_paused(gateway: Gateway) -> bool:
    return gateway._connection.get("/proxy/state")["paused"]


def test_a_failed_update_leaves_calls_paused_until_one_succeeds(monkeypatch: pytest.MonkeyPatch) -> None:
    async def fail(gateway: Gateway) -> None:
        async with gateway.paused():
            raise MemoryError

    with PrivateGateway(TALKER) as gateway:
        with pytest.raises(MemoryError), gateway.paused():
            raise MemoryError
        assert is_paused(gateway)
        with monkeypatch.context() as patch, pytest.raises(TimeoutError):
            patch.setattr(gateway, "pause", Mock(side_effect=TimeoutError))
            gateway.paused().__enter__()
        assert is_paused(gateway)
        with gateway.paused():
            with gateway.paused():
                pass
            assert is_paused(gateway)
        assert not is_paused(gateway)
        with gateway.paused(), pytest.raises(MemoryError):
            asyncio.run(fail(gateway))
        assert is_paused(gateway)


def test_a_name_that_was_used_gives_no_old_results_unless_they_are_asked_for() -> None:
    with PrivateGateway({"command": ["true"]}, state="state") as gateway:
        [first] = gateway.run([1], name="step-1")
    with PrivateGateway({"command": ["true"]}, state="state") as gateway:
        with pytest.raises(RequestRefused, match='"step-1" exists'):
            gateway.run([1], name="step-1")
        assert [result.rollout_id for result in gateway.run([1], name="step-1", resume=True)] == [first.rollout_id]


def test_a_closed_trainers_work_waits_for_a_resume() -> None:
    tasks = [{"agent": "echo old >> ran; [ -e again ] || sleep 99"}] * 3
    with PrivateGateway(SCRIPTED, jobs=1, state="state") as gateway:
        gateway.run(tasks, name="old")
        until(Path("ran").exists)
    Path("again").touch()
    with PrivateGateway(SCRIPTED, jobs=1, state="state") as gateway:
        list(gateway.run([{"agent": "echo new >> ran"}] * 4))
        assert Path("ran").read_text().split() == ["old", *["new"] * 4]
        assert [result.score for result in gateway.run(tasks, name="old", resume=True)] == [1, 1, 1]


def test_leaving_a_loop_stops_the_agents() -> None:
    sleepers = Sleepers()
    with PrivateGateway(SCRIPTED, jobs=2) as gateway:
        for _ in gateway.run(sleepers.tasks).groups():
            assert sleepers.alive()
            break
        assert not sleepers.alive()


def test_leaving_an_async_loop_stops_the_agents() -> None:
    async def leave(gateway: PrivateGateway) -> None:
        async for _ in gateway.run(sleepers.tasks):
            assert sleepers.alive()
            break
        await asyncio.to_thread(until, lambda: not sleepers.alive())

    sleepers = Sleepers()
    with PrivateGateway(SCRIPTED, jobs=2) as gateway:
        asyncio.run(leave(gateway))


def test_the_trainers_death_ends_its_agents_and_its_gateway() -> None:
    sleepers = Sleepers()
    code = (
        f"import reins_rollouts as r\nlist(r.PrivateGateway({SCRIPTED}, state={sleepers.mark!r}).run({sleepers.tasks}))"
    )
    with subprocess.Popen([sys.executable, "-c", code]) as trainer:
        until(sleepers.alive)
        trainer.kill()
    until(lambda: sleepers.mark not in subprocess.check_output(["ps", "-axwwo", "args"], text=True))


def test_a_run_that_stops_itself_says_why() -> None:
    with PrivateGateway({"command": ["true"], "setup": "echo no disk >&2; exit 1"}, jobs=1) as gateway:
        with pytest.raises(RunStopped, match="2 infrastructure faults in a row") as stopped:
            list(gateway.run(range(50), max_faults=2))
        assert stopped.value.reason == "faults"
        with pytest.raises(RequestRefused, match="samples"):
            gateway.run([1], samples=0)
        with pytest.raises(RequestRefused, match="agent"):
            gateway.run([1], recipe="other")


def test_a_private_gateway_that_cannot_start_says_why() -> None:
    with pytest.raises(NoController, match='Did you mean "command"'):
        PrivateGateway({"comand": ["true"]})
    with pytest.raises(GatewayDown, match="Install Reins"):
        PrivateGateway(SCRIPTED, reins=["no-such-reins"])


def test_a_shared_gateways_faults_are_named(served: tuple[str, subprocess.Popen[str]]) -> None:
    url, server = served
    with pytest.raises(KeyRefused):
        Gateway(url, "wrong").run([1], recipe="agent")
    gateway = Gateway(url, "right", patience=0.5)
    with pytest.raises(NoController, match="agent"):
        list(gateway.run([1], recipe="agent"))
    run = gateway.run([1], recipe="agent")
    server.terminate()
    server.wait()
    began = time.monotonic()
    with pytest.raises(GatewayDown, match=url):
        list(run)
    assert time.monotonic() - began >= 0.5
    with pytest.raises(GatewayDown, match="refused"):
        gateway.run([1], recipe="agent")
