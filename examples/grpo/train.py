"""Teaches a small model to use a calculator, with TRL's GRPO. Reins runs and scores the agent."""

import argparse
import random
import sys
import time
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from model_server import ModelServer
from transformers import AutoModelForCausalLM, AutoTokenizer, set_seed
from trl import GRPOConfig, GRPOTrainer

from reins_rollouts import Gateway, PrivateGateway, Result

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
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


def as_completion(result: Result, eos: int) -> dict[str, Any]:
    """A rollout as TRL wants it: one prompt, and all that followed, with the tool's tokens masked out."""
    if not result.trajectories:
        # It has no score. A reward of None keeps it out of its group's mean, where a 0 would be a lie.
        return {"prompt_ids": [eos], "completion_ids": [eos], "env_mask": [0], "logprobs": [0.0], "score": None}
    # The main one. There is a second only if the first answer was tokenised anew as history. TRL has no place for it.
    trajectory = result.trajectories[0]
    start = trajectory.calls[0].start
    return {
        "prompt_ids": trajectory.token_ids[:start],
        "completion_ids": trajectory.token_ids[start:],
        "env_mask": trajectory.loss_mask[start:],
        "logprobs": (trajectory.log_probs or [])[start:],
        "score": result.score,
    }


def evaluate(gateway: Gateway, name: str, tasks: list[dict[str, Any]]) -> None:
    run = gateway.run(tasks, name=name, model={"name": MODEL, "temperature": 1})
    right = sum(result.score == 1 for result in run)
    print(f"{name}: {right} of {run.summary()['scored']} held-out tasks", flush=True)


def train(gateway: Gateway, model: Any, tokenizer: Any, tasks: list[Any], flags: argparse.Namespace) -> None:
    by_question = {task["question"]: task for task in tasks}

    def roll_out(questions: list[str], trainer: GRPOTrainer) -> dict[str, list[Any]]:
        # TRL repeats each prompt once for each sample.
        batch = [by_question[question] for question in questions[::SAMPLES]]
        name = f"step-{trainer.state.global_step + 1}{flags.suffix}"
        gateway.resume()
        run = gateway.run(batch, name=name, samples=SAMPLES, train=True, model={"name": MODEL, "temperature": 1})
        groups = sorted(run.groups(), key=lambda group: group.index)
        # The weights change next. Each resume raises the policy version that calls are recorded with.
        gateway.pause()
        print(f"{name}: mean reward {run.summary()['mean']:.2f}", flush=True)
        rows = [as_completion(result, tokenizer.eos_token_id) for group in groups for result in group.results]
        return {key: [row[key] for row in rows] for key in rows[0]}

    def reward(score: list[float | None], **_: Any) -> list[float | None]:
        return score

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
        logging_strategy="no",
        disable_tqdm=True,
    )
    dataset = Dataset.from_dict({"prompt": list(by_question)})
    GRPOTrainer(model, reward, config, train_dataset=dataset, processing_class=tokenizer, rollout_func=roll_out).train()
    gateway.resume()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=5)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--held-out", type=int, default=64, help="tasks to score before and after")
    parser.add_argument("--state", help="keep the rollouts in this folder, for reins view")
    flags = parser.parse_args()
    # A run's name can be used once, and the folder may hold an earlier launch.
    flags.suffix = time.strftime("-%Y%m%d-%H%M%S") if flags.state and Path(flags.state).exists() else ""

    set_seed(flags.seed)
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    for part in (model.model.embed_tokens, *model.model.layers[:FROZEN_LAYERS]):
        part.requires_grad_(False)
    tasks = make_tasks()
    held_out, training = tasks[: flags.held_out], tasks[flags.held_out :]

    with PrivateGateway(RECIPE, jobs=TASKS_IN_A_STEP * SAMPLES, state=flags.state) as gateway:
        gateway.register_model(MODEL, ModelServer(model, tokenizer).url)
        evaluate(gateway, f"before{flags.suffix}", held_out)
        train(gateway, model, tokenizer, training, flags)
        evaluate(gateway, f"after{flags.suffix}", held_out)


if __name__ == "__main__":
    main()
