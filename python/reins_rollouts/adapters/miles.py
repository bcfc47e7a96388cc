"""Miles's session server keeps the tokens, so Reins only runs and scores the agent.

--custom-agent-function-path reins_rollouts.adapters.miles.run --custom-rm-path reins_rollouts.adapters.miles.reward
"""

from typing import Any

from .shared_gateway import rollout


async def run(
    base_url: str, prompt: Any, request_kwargs: dict[str, Any], metadata: dict[str, Any], **_: Any
) -> dict[str, Any]:
    """The task is the prompt and the metadata. What this returns goes into the metadata of each sample."""
    # A seed differs for each sample, and would give each rollout a run of its own.
    request = {name: value for name, value in request_kwargs.items() if name != "seed"}
    result = await rollout(prompt, metadata, model_url=f"{base_url}/v1", request=request)
    return {"reins_score": result.score, "reins_reason": result.reason, "reins_rollout_id": result.rollout_id}


async def reward(args: Any, samples: Any, **_: Any) -> float | list[float]:
    """Miles passes one sample or a list."""
    return [_score_of(sample) for sample in samples] if isinstance(samples, list) else _score_of(samples)


def _score_of(sample: Any) -> float:
    score = sample.metadata.get("reins_score")
    # Miles needs a number even for a rollout with no score. `remove_sample` keeps it out of the loss.
    sample.remove_sample |= score is None
    return float(score or 0)
