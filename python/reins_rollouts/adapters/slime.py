"""`--custom-generate-function-path reins_rollouts.adapters.slime.generate`"""

import asyncio
import sys
from copy import copy
from typing import Any

from ..results import Result, Trajectory
from .shared_gateway import rollout

ABORT_CHECK_SECONDS = 0.5


async def generate(args: Any, sample: Any, sampling_params: dict[str, Any]) -> list[Any]:
    """One sample for each of the rollout's trajectories. The task is the prompt, the label and the metadata."""
    settings = {
        "model": {"name": "policy", "url": f"http://{args.sglang_router_ip}:{args.sglang_router_port}/v1"},
        "temperature": sampling_params.get("temperature"),
        "top_p": sampling_params.get("top_p"),
        "max_output_tokens": sampling_params.get("max_new_tokens"),
        "request": {"top_k": sampling_params.get("top_k", -1)},
    }
    running = asyncio.ensure_future(
        rollout(sample.prompt, {"label": sample.label, **sample.metadata}, train=True, **settings)
    )
    try:
        while not running.done() and not _has_enough(args):
            await asyncio.wait([running], timeout=ABORT_CHECK_SECONDS)
        result = running.result() if running.done() else None
    finally:
        running.cancel()
    trajectories = [each for each in result.trajectories if each.log_probs] if result else []
    if result and trajectories:
        return [_sample_of(copy(sample), result, trajectory) for trajectory in trajectories]
    # slime needs a sample and a number here. `remove_sample` keeps it out of the loss.
    sample.tokens, sample.response_length, sample.loss_mask, sample.rollout_log_probs = [0, 0], 1, [0], [0.0]
    sample.reward, sample.remove_sample = (result and result.score) or 0.0, True
    sample.status = sample.Status.FAILED if result else sample.Status.ABORTED
    return [sample]


def _has_enough(args: Any) -> bool:
    """Once slime has its batch, it waits for the other rollouts, whose agents would go on to their end."""
    loop = sys.modules.get("slime.rollout.sglang_rollout")
    return bool(loop and loop.GenerateState(args).aborted)


def _sample_of(sample: Any, result: Result, trajectory: Trajectory) -> Any:
    start = trajectory.calls[0].start
    # Siblings share it, so that slime counts the rollout once.
    sample.rollout_id = sample.index if sample.rollout_id is None else sample.rollout_id
    sample.tokens, sample.response_length = trajectory.token_ids, len(trajectory.token_ids) - start
    sample.loss_mask, sample.rollout_log_probs = trajectory.loss_mask[start:], (trajectory.log_probs or [])[start:]
    sample.response, sample.reward = result.output, result.score
    is_truncated = trajectory.calls[-1].finish_reason == "length"
    sample.status = sample.Status.TRUNCATED if is_truncated else sample.Status.COMPLETED
    return sample
