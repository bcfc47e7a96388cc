from dataclasses import dataclass, field, fields
from typing import Any

Json = dict[str, Any]


def _members(kind: type, data: Json, **parsed: Any) -> Json:
    """Leaves out what a later gateway may add."""
    return {each.name: data.get(each.name) for each in fields(kind)} | parsed


@dataclass(frozen=True)
class Call:
    """One answer of the model: `token_ids[start:end]` of its trajectory.

    `is_constrained`: the server was told to force its tokens, as to fit a schema.
    """

    start: int
    end: int
    policy_version: int
    finish_reason: str | None
    is_constrained: bool
    reward: float | None
    images: list[str] | None


@dataclass(frozen=True)
class Trajectory:
    """Calls that continue each other token for token. `loss_mask` is 1 where the model sampled.

    One of a result's trajectories `is_main`, and it comes first. `last_answer_lost`: the agent ended, as at its
    timeout, while the model was still answering, and that answer is in none of them.
    """

    token_ids: list[int]
    loss_mask: list[int]
    log_probs: list[float] | None
    calls: list[Call]
    is_main: bool
    last_answer_lost: bool

    @classmethod
    def from_json(cls, data: Json) -> "Trajectory":
        return cls(**_members(cls, data, calls=[Call(**_members(Call, call)) for call in data["calls"]]))


@dataclass(frozen=True)
class Result:
    """The last try of one sample of one task. `row` is all of it, as a line of `reins run --out`.

    `score` is what it adds to the mean, and what to train on. It is None if the agent was not at fault for a failure.
    """

    index: int
    sample: int
    rollout_id: str
    input: Any
    state: str
    score: float | None
    reward: float | None
    fault: str | None
    reason: str | None
    error: str | None
    output: str
    trajectories: list[Trajectory] = field(repr=False)
    row: Json = field(repr=False)

    @classmethod
    def from_json(cls, row: Json, trajectories: list[Json]) -> "Result":
        parsed = [Trajectory.from_json(each) for each in trajectories]
        return cls(**_members(cls, row, trajectories=parsed, row=row))


@dataclass(frozen=True)
class Group:
    """Every sample of one task, in order. One with no score has no trajectories."""

    index: int
    input: Any
    results: list[Result]
