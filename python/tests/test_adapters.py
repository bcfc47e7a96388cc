"""Against each trainer's own types. REINS_TEST_TRAINERS is a folder with checkouts of slime, miles and uni-agent.

TRL's adapter is tested by training, in test_real_model.py.
"""

import asyncio
import importlib
import json
import os
import runpy
import sys
import threading
from argparse import Namespace
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import httpx
import pytest
from conftest import until
from test_runs import TALKER

from reins_rollouts import PrivateGateway, ReinsError
from reins_rollouts.adapters import miles, shared_gateway, slime, uni_agent

TRAINERS = Path(os.environ.get("REINS_TEST_TRAINERS", ""))
pytestmark = pytest.mark.skipif(not TRAINERS.name, reason="needs REINS_TEST_TRAINERS")


@pytest.fixture(autouse=True)
def gateway(scratch: None, monkeypatch: pytest.MonkeyPatch) -> Iterator[PrivateGateway]:
    with PrivateGateway(recipes={"talker": TALKER, "sleeper": {"command": ["sleep", "99"]}}) as private:
        variables = {"REINS_URL": private.url, "REINS_KEY": private._connection.key, "REINS_RECIPE": "talker"}
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        for name in "slime", "miles":
            monkeypatch.syspath_prepend(TRAINERS / name)
        shared_gateway._gateway.cache_clear()
        yield private


def slime_args(model_url: str) -> Namespace:
    return Namespace(sglang_router_ip="127.0.0.1", sglang_router_port=httpx.URL(model_url).port, reward_key=None)


def test_slime_gets_the_response_with_its_mask_or_a_sample_to_remove(model_url: str) -> None:
    kind = importlib.import_module("slime.utils.types").Sample
    generate = importlib.import_module("slime.utils.misc").load_function("reins_rollouts.adapters.slime.generate")
    args, settings = slime_args(model_url), {"temperature": 1.0, "top_p": 1.0, "top_k": -1, "max_new_tokens": 9}
    [scored], [unscored] = (
        asyncio.run(generate(args, kind(index=4, prompt="go", metadata={"r": r}), settings)) for r in (0.5, "broken")
    )
    assert (scored.tokens, scored.response_length, scored.loss_mask) == ([1, 7, 1, 7], 3, [1, 0, 1])
    assert (scored.rollout_log_probs, scored.effective_response_length) == ([-0.5, 0, -0.5], 2)
    assert (scored.get_reward_value(args), scored.rollout_id, scored.remove_sample) == (0.5, 4, False)
    assert kind.from_dict(scored.to_dict()).status is kind.Status.COMPLETED
    assert (unscored.status, unscored.remove_sample, unscored.loss_mask) == (kind.Status.FAILED, True, [0])


def test_slimes_abort_stops_the_agent(gateway: PrivateGateway, model_url: str, monkeypatch: pytest.MonkeyPatch) -> None:
    def running() -> int:
        return sum(run["running"] for run in gateway._connection.get("/api/reins/overview")["runs"])

    kind = importlib.import_module("slime.utils.types").Sample
    monkeypatch.setenv("REINS_RECIPE", "sleeper")
    # The real module needs SGLang.
    loop = Namespace(GenerateState=lambda _: Namespace(aborted=running() > 0))
    monkeypatch.setitem(sys.modules, "slime.rollout.sglang_rollout", loop)
    [sample] = asyncio.run(slime.generate(slime_args(model_url), kind(index=0), {}))
    assert sample.status is kind.Status.ABORTED
    until(lambda: running() == 0)


def test_miles_gets_the_score_through_the_metadata(model_url: str) -> None:
    kind = importlib.import_module("miles.utils.types").Sample
    samples = [kind(prompt="go", metadata={"r": r}) for r in (0.5, "broken")]
    for number, sample in enumerate(samples):
        session = model_url.replace("/v1", f"/sessions/{number}")
        asked = {"prompt": sample.prompt, "request_kwargs": {"max_tokens": 9}, "metadata": sample.metadata}
        sample.metadata.update(asyncio.run(miles.run(base_url=session, **asked)))
    assert asyncio.run(miles.reward(None, samples)) == [0.5, 0]
    assert asyncio.run(miles.reward(None, samples[0])) == 0.5
    assert [sample.remove_sample for sample in samples] == [False, True]


def test_uni_agent_is_posted_a_score_and_never_the_lack_of_one(model_url: str) -> None:
    # By its path, since its package imports Ray and verl.
    kind = runpy.run_path(str(TRAINERS / "uni-agent/uni_agent/gateway/session/types.py"))["SessionHandle"]
    posted: list[Any] = []

    class Rewards(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            posted.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Rewards) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        session = kind("s", model_url, f"http://127.0.0.1:{server.server_port}/sessions/s/reward_info")
        asyncio.run(uni_agent.run(session=session, raw_prompt=[], sample_index=0, tools_kwargs={"r": 0.5}))
        with pytest.raises(ReinsError, match="no score"):
            asyncio.run(uni_agent.run(session=session, raw_prompt=[], sample_index=1, tools_kwargs={"r": "broken"}))
        server.shutdown()
    assert posted == [{"reward_info": {"reward": 0.5}}]
