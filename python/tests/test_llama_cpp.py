"""`--model-server llama.cpp` on the real server. REINS_TEST_LLAMA is its program, and REINS_TEST_GGUF is SmolLM2."""

import json
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import httpx
import pytest
from conftest import until

from reins_rollouts import PrivateGateway

LLAMA, GGUF = os.environ.get("REINS_TEST_LLAMA", ""), os.environ.get("REINS_TEST_GGUF", "")
pytestmark = pytest.mark.skipif(not (LLAMA and GGUF), reason="needs REINS_TEST_LLAMA and REINS_TEST_GGUF")

TOPICS = ["rain", "a café in Zürich", "日本語", "cats 🙂", "prime numbers", "bread", "the moon", "Python"]
THREE_TURNS = """
import json, os, sys, urllib.request
messages = []
for question in f"Say one line about {json.load(sys.stdin)}.", "Say it again, shorter.", "Why?":
    messages.append({"role": "user", "content": question})
    body = json.dumps({"model": "m", "messages": messages, "max_tokens": 32}).encode()
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
    messages.append(json.load(urllib.request.urlopen(request))["choices"][0]["message"])
"""


@pytest.fixture
def llama() -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        url = f"http://127.0.0.1:{(port := free.getsockname()[1])}"

    def is_up() -> bool:
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/health").is_success
        return False

    flags = ["--host", "127.0.0.1", "--port", str(port), "--ctx-size", "4096", "--parallel", "4", "--threads", "1"]
    with subprocess.Popen([LLAMA, "--model", GGUF, *flags], stderr=subprocess.DEVNULL) as server:
        try:
            until(is_up, 120)
            yield f"{url}/v1"
        finally:
            server.kill()


def test_48_conversations_are_48_sequences_with_the_models_own_log_probabilities(llama: str) -> None:
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    rules: dict[str, Any] = {"model": "m", "model_url": llama, "model_server": "llama.cpp", "seed": 1}
    with PrivateGateway({"command": [sys.executable, "-c", THREE_TURNS]}, jobs=4, state=".reins") as gateway:
        results = list(gateway.run(TOPICS, samples=6, train=True, **rules))
    assert [[len(each.calls) for each in result.trajectories] for result in results] == [[3]] * 48

    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model, tokenizer = (
        AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32),
        AutoTokenizer.from_pretrained(name),
    )
    exported = subprocess.check_output(["reins", "export", "--format", "trajectories"]).splitlines()
    errors, would_break, partial = [], 0, 0
    for line in map(json.loads, exported):
        ids, mask = line["token_ids"], torch.tensor(line["loss_mask"][1:]).bool()
        tokens = torch.tensor(ids)
        with torch.no_grad():
            again = model(tokens[None]).logits[0, :-1].log_softmax(-1).gather(-1, tokens[1:, None])[:, 0]
        errors += (again - torch.tensor(line["log_probs"][1:]))[mask].abs().tolist()
        history = ids[: line["calls"][-1]["start"]]
        would_break += tokenizer.encode(text := tokenizer.decode(history)) != history
        partial += sum("\ufffd" in tokenizer.decode([token]) for token in tokens[1:][mask])
        # The template's own words are all there, once each, whether or not an answer was cut off.
        assert text.count("<|im_end|>\n<|im_start|>user\n") == 3 and "<|im_end|><|im_end|>" not in text
        assert text.endswith("user\nWhy?<|im_end|>\n<|im_start|>assistant\n")
        assert line["log_probs_are"] == "before_temperature"
    mean = sum(errors) / len(errors)
    print(
        f"{would_break} would break; {len(errors)} tokens, {partial} partial; error {mean:.4f}, worst {max(errors):.4f}"
    )
    assert would_break > 0 and partial > 0
    # The server's weights and cache have 16 bits.
    assert mean < 0.02 and max(errors) < 0.3
