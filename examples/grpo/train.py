"""Teaches a small model to use a calculator, with TRL's GRPO. Reins runs and scores the agent."""

import argparse
import itertools
import random
import sys
import time
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from model_server import ModelServer
from transformers import AutoModelForCausalLM, AutoTokenizer, PrinterCallback, TrainerCallback, set_seed
from trl import GRPOConfig, GRPOTrainer

from reins_rollouts import Gateway, PrivateGateway
from reins_rollouts.adapters.trl import RolloutFunction, reward

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
POLICY = {"model": MODEL, "temperature": 1}
TASKS_IN_A_STEP, SAMPLES = 4, 8
# Training the upper layers alone halves the time of a step.
FROZEN_LAYERS = 20

RECIPE = {
    "command": [sys.executable, Path(__file__).with_name("agent.py")],
    "preload": ["openai", "openai.resources.chat"] if sys.platform == "linux" else [],
    "env": {"ANSWER": "input.answer"},
    "hide": ["answer"],
    "check": 'test "$(cat "$REINS_STDOUT_FILE")" = "$ANSWER"',
}


def make_tasks() -> list[dict[str, Any]]:
    """The same order for every seed, and no task twice."""
    pairs = [(a, b) for a in range(23, 100) for b in range(23, a)]
    random.Random(0).shuffle(pairs)
    return [{"question": f"{a} times {b}?", "answer": a * b} for a, b in pairs]


def evaluate(gateway: Gateway, name: str, tasks: list[dict[str, Any]], job: str) -> None:
    run = gateway.run(tasks, job=job, **POLICY)
    right = sum(result.score == 1 for result in run)
    print(f"{name}: {right} of {run.summary()['scored']} held-out tasks", flush=True)


class Progress(TrainerCallback):
    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        if "reward" in logs:
            print(f"step-{state.global_step}: mean reward {logs['reward']:.2f}", flush=True)


def train(gateway: Gateway, model: Any, tokenizer: Any, tasks: list[Any], flags: argparse.Namespace) -> None:
    by_question = {task["question"]: task for task in tasks}
    stream = None
    if flags.max_staleness is not None:
        pacing = {"max_staleness": flags.max_staleness, "groups_per_step": TASKS_IN_A_STEP}
        stream = gateway.stream(itertools.cycle(tasks), samples=SAMPLES, train=True, job=flags.job, **pacing, **POLICY)
    roll_out = RolloutFunction(gateway, by_question.__getitem__, stream, job=flags.job, **POLICY)
    config = GRPOConfig(
        per_device_train_batch_size=TASKS_IN_A_STEP * SAMPLES,
        num_generations=SAMPLES,
        max_steps=flags.steps,
        learning_rate=1e-4,
        lr_scheduler_type="constant",
        seed=flags.seed,
        use_cpu=True,
        bf16=False,
        gradient_checkpointing=False,
        save_strategy="no",
        logging_steps=1,
        disable_tqdm=True,
    )
    dataset = Dataset.from_dict({"prompt": list(by_question)})
    trainer = GRPOTrainer(
        model, reward, config, train_dataset=dataset, processing_class=tokenizer, rollout_func=roll_out
    )
    trainer.remove_callback(PrinterCallback)
    trainer.add_callback(Progress)
    trainer.train()
    if stream:
        stream.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=5)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--held-out", type=int, default=64, help="tasks to score before and after")
    parser.add_argument("--state", help="keep the rollouts in this folder, for reins view")
    parser.add_argument("--max-staleness", type=int, help="let agents work while TRL does, this many updates ahead")
    parser.add_argument("--job", default=time.strftime("grpo-%Y%m%d-%H%M%S"), help="its name on the dashboard")
    flags = parser.parse_args()

    set_seed(flags.seed)
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    for part in (model.model.embed_tokens, *model.model.layers[:FROZEN_LAYERS]):
        part.requires_grad_(False)
    tasks = make_tasks()
    held_out, training = tasks[: flags.held_out], tasks[flags.held_out :]

    with PrivateGateway(RECIPE, jobs=TASKS_IN_A_STEP * SAMPLES, state=flags.state) as gateway:
        gateway.register_model(MODEL, ModelServer(model, tokenizer).url)
        evaluate(gateway, "before", held_out, flags.job)
        train(gateway, model, tokenizer, training, flags)
        evaluate(gateway, "after", held_out, flags.job)


if __name__ == "__main__":
    main()
