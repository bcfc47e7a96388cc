"""For TRL's `GRPOTrainer(model, reward, config, rollout_func=RolloutFunction(gateway, ...))`."""

from collections.abc import Callable
from typing import Any

from ..gateway import Gateway
from ..results import Group, Result
from ..stream import Stream


def reward(score: list[float | None], **_: Any) -> list[float | None]:
    """None keeps a rollout with no score out of its group's mean."""
    return score


class RolloutFunction:
    """Runs TRL's prompts, each as `task_of(prompt)`. `rules` are as for `Gateway.run`.

    With a `stream`, training takes that stream's next groups in place of the prompts, and agents work while TRL does.
    """

    def __init__(
        self,
        gateway: Gateway,
        task_of: Callable[[Any], Any] = lambda prompt: prompt,
        stream: Stream | None = None,
        **rules: Any,
    ) -> None:
        self._gateway, self._task_of, self._stream, self._rules = gateway, task_of, stream, rules
        self._is_attached = False

    def __call__(self, prompts: list[Any], trainer: Any) -> dict[str, list[Any]]:
        self._attach(trainer)
        # Only now has TRL copied the new weights to its vLLM, if it has one.
        self._gateway.resume()
        is_training = trainer.model.training
        samples = trainer.num_generations if is_training else trainer.num_generations_eval
        if len(prompts) % samples:
            raise ValueError(f"Each process needs whole groups, but has {len(prompts)} prompts for {samples} samples.")
        groups: list[Group]
        if self._stream and is_training:
            groups = [next(self._stream) for _ in prompts[::samples]]
        else:
            tasks = [self._task_of(prompt) for prompt in prompts[::samples]]
            step = {"step": trainer.state.global_step} if "job" in self._rules else {}
            run = self._gateway.run(tasks, samples=samples, train=True, **step, **self._rules)
            groups = sorted(run.groups(), key=lambda group: group.index)
        eos = getattr(trainer.processing_class, "tokenizer", trainer.processing_class).eos_token_id
        rows = [_row_of(result, eos) for group in groups for result in group.results]
        if len(rows) != len(prompts):
            raise ValueError(f"The stream must have samples={samples}, which is TRL's num_generations.")
        return {key: [row[key] for row in rows] for key in rows[0]}

    def _attach(self, trainer: Any) -> None:
        from transformers import TrainerCallback  # type: ignore[import-not-found, unused-ignore]

        if not self._is_attached:
            callback: Any = TrainerCallback()
            callback.on_pre_optimizer_step = lambda *_, **__: self._gateway.pause(drain=self._stream is None)
            callback.on_train_end = lambda *_, **__: self._gateway.resume()
            trainer.add_callback(callback)
            self._is_attached = True


def _row_of(result: Result, eos: int) -> dict[str, Any]:
    """One prompt, and all that followed, with what the model did not sample masked out."""
    # TRL has one row for each rollout, which goes to the main trajectory.
    if not result.trajectories or not (main := result.trajectories[0]).log_probs:
        return {"prompt_ids": [eos], "completion_ids": [eos], "env_mask": [0], "logprobs": [0.0], "score": result.score}
    start = main.calls[0].start
    return {
        "prompt_ids": main.token_ids[:start],
        "completion_ids": main.token_ids[start:],
        "env_mask": main.loss_mask[start:],
        "logprobs": main.log_probs[start:],
        "score": result.score,
    }
