"""For verl, through uni-agent, whose gateway keeps the tokens: `runner_fqn: reins_rollouts.adapters.uni_agent.run`"""

from typing import Any

import httpx

from ..errors import ReinsError
from .shared_gateway import rollout

POST_SECONDS_MAX = 60


async def run(
    *, session: Any, raw_prompt: Any, sample_index: int, tools_kwargs: dict[str, Any] | None = None, **rules: Any
) -> None:
    """The task is the prompt and the `tools_kwargs`. The `runner_kwargs` are a run's rules, such as `recipe`."""
    # From a dataset's table, a prompt may come as a NumPy array.
    prompt = raw_prompt.tolist() if hasattr(raw_prompt, "tolist") else raw_prompt
    result = await rollout(prompt, tools_kwargs or {}, model_url=session.base_url, **rules)
    if result.score is None:
        # uni-agent then drops the session. With no reward posted, it would train on a 0.
        raise ReinsError(f"Rollout {result.rollout_id} of sample {sample_index} has no score: {result.error}")
    async with httpx.AsyncClient(timeout=POST_SECONDS_MAX, trust_env=False) as client:
        posted = await client.post(session.reward_info_url, json={"reward_info": {"reward": result.score}})
        posted.raise_for_status()
