"""For trainers that name a function by its path, and so can pass it no gateway."""

import os
from functools import cache
from typing import Any

from ..gateway import Gateway
from ..results import Result


@cache
def _gateway() -> Gateway:
    return Gateway()


async def rollout(prompt: Any, fields: dict[str, Any], **rules: Any) -> Result:
    """On the gateway of REINS_URL and REINS_KEY. REINS_RECIPE chooses among several recipes."""
    rules = {"recipe": os.environ.get("REINS_RECIPE"), "model": "policy"} | rules
    return await _gateway().rollout({"prompt": prompt, **fields}, **rules)
