"""SmolLM2-135M-Instruct on the CPU, from the Hugging Face cache."""

import importlib.util
import json
import re
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx
import pytest
from conftest import ROOT, needs, until

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GSM8K = ROOT.parent / "shared/data/gsm8k-test.jsonl"
needs("TRL and PyTorch", importlib.util.find_spec("trl"))

ASK = """
import json, sys, openai
messages = [{"role": "user", "content": json.load(sys.stdin)["question"]}]
stream = sys.argv[1] == "stream"
answer = openai.OpenAI().chat.completions.create(model="any", messages=messages, stream=stream)
parts = [each.delta for chunk in answer for each in chunk.choices] if stream else [answer.choices[0].message]
print("".join(part.content or "" for part in parts))
"""


def lines_of(*arguments: str) -> list[Any]:
    return [json.loads(line) for line in subprocess.check_output(["reins", *arguments]).splitlines()]


def test_two_steps_of_grpo_record_the_policys_own_log_probabilities() -> None:
    import torch
    from transformers import AutoModelForCausalLM

    command = [
        sys.executable,
        ROOT / "examples/grpo/train.py",
        "--steps=2",
        "--held-out=4",
        "--state=.reins",
        "--job=j",
    ]
    said = subprocess.check_output(command, text=True)
    assert re.findall(r"^([\w-]+): ", said, re.MULTILINE) == ["before", "step-1", "step-2", "after"]

    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)

    def worst_error(lines: list[Any]) -> float:
        errors = []
        for line in lines:
            tokens, mask = torch.tensor(line["token_ids"]), torch.tensor(line["loss_mask"][1:]).bool()
            with torch.no_grad():
                again = model(tokens[None]).logits[0, :-1].log_softmax(-1).gather(-1, tokens[1:, None])[:, 0]
            errors.append((again - torch.tensor(line["log_probs"][1:]))[mask].abs().max().item())
        return float(max(errors))

    first, second = (lines_of("export", "--run", run, "--format", "trajectories") for run in ("j-2", "j-3"))
    assert len({line["rollout_id"] for line in first}) == 32
    assert any(len(line["calls"]) == 2 for line in first)
    assert [{call["policy_version"] for line in step for call in line["calls"]} for step in (first, second)] == [
        {0},
        {1},
    ]
    print(f"worst error: {(worst := worst_error(first))}")
    assert worst < 1e-3


@pytest.fixture
def transformers_serve() -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def is_up() -> bool:
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/health").is_success
        return False

    program = Path(sys.executable).with_name("transformers")
    flags = ["--host", "127.0.0.1", "--port", str(port), "--dtype", "float32", "--device", "cpu"]
    with subprocess.Popen([program, "serve", MODEL, *flags]) as server:
        try:
            until(is_up, 120)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


@pytest.mark.skipif(not GSM8K.exists(), reason="needs ../shared/data/gsm8k-test.jsonl")
def test_token_counts_equal_the_servers(transformers_serve: str) -> None:
    expected = []
    for line in GSM8K.read_text().splitlines()[:20]:
        messages = [{"role": "user", "content": json.loads(line)["question"]}]
        request = {"model": MODEL, "messages": messages, "temperature": 0, "max_tokens": 6}
        answer = httpx.post(f"{transformers_serve}/chat/completions", json=request, timeout=120).json()
        text, usage = answer["choices"][0]["message"]["content"], answer["usage"]
        expected.append((text.strip(), usage["prompt_tokens"], usage["completion_tokens"]))

    model = ["--model", MODEL, "--model-url", transformers_serve, "--temperature=0", "--max-output-tokens=6"]
    scoring = ["--hide=answer", "--env=ANSWER=input.answer", '--check=grep -qw "${ANSWER##* }" "$REINS_STDOUT_FILE"']
    for manner in ("stream", "whole"):
        agent = ["--preload=openai", "--", sys.executable, "-c", ASK, manner]
        rows = sorted(lines_of("run", str(GSM8K), "--limit=20", *model, *scoring, *agent), key=lambda row: row["index"])
        assert [(row["output"].strip(), row["prompt_tokens"], row["completion_tokens"]) for row in rows] == expected
        assert {row["reward"] for row in rows} <= {0, 1}
