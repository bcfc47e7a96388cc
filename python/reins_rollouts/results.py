from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields
from typing import Any

Json = dict[str, Any]


def _members(kind: type, data: Json, **parsed: Any) -> Json:
    """Leaves out what a later gateway may add."""
    return {each.name: data.get(each.name) for each in fields(kind)} | parsed


@dataclass(frozen=True)
class Call:
    """One answer of the model: `token_ids[start:end]` of its trajectory.

    `is_constrained`: the server was told to force its tokens, as to fit a schema. `end_policy_version` differs from
    `policy_version` if the weights changed while the call was at the server. `is_resent`: the server aborted its first
    try for an update, which short answers escape more often.
    """

    start: int
    end: int
    policy_version: int
    finish_reason: str | None
    is_constrained: bool
    reward: float | None
    images: list[str] | None
    end_policy_version: int
    is_resent: bool

    @classmethod
    def from_json(cls, data: Json) -> "Call":
        return cls(**_members(cls, {"end_policy_version": data["policy_version"], "is_resent": False} | data))


@dataclass(frozen=True)
class Trajectory:
    """Calls that continue each other token for token. `loss_mask` is 1 where the model sampled.

    One of a result's trajectories `is_main`, and it comes first. `last_answer_lost`: the agent ended, as at its
    timeout, while the model was still answering, and that answer is in none of them. `log_probs_are` is
    "before_temperature" or "after_temperature", or None for a server that Reins does not know.
    """

    token_ids: list[int]
    loss_mask: list[int]
    log_probs: list[float] | None
    calls: list[Call]
    is_main: bool
    last_answer_lost: bool
    temperature: float | None
    log_probs_are: str | None

    @classmethod
    def from_json(cls, data: Json) -> "Trajectory":
        return cls(**_members(cls, data, calls=[Call.from_json(call) for call in data["calls"]]))


@dataclass(frozen=True)
class Result:
    """The last try of one sample of one task. `row` is all of it, as a line of `reins run --out`.

    `score` is what it adds to the mean, and what to train on. It is None if the agent was not at fault for a failure.
    `policy_version` and `end_policy_version` are the first and the last that answered it, also in validation.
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
    policy_version: int | None
    end_policy_version: int | None
    trajectories: list[Trajectory] = field(repr=False)
    row: Json = field(repr=False)

    @classmethod
    def from_json(cls, row: Json) -> "Result":
        lost = {"last_answer_lost": row.get("last_answer_lost", False)}
        parsed = [Trajectory.from_json(each | lost) for each in row.pop("trajectories", [])]
        return cls(**_members(cls, row, trajectories=parsed, row=row))


@dataclass(frozen=True)
class Group:
    """Every sample of one task, in order. One with no score has no trajectories.

    `staleness`, in a stream, is how many updates have passed since the group's first call.
    """

    index: int
    input: Any
    results: list[Result]
    staleness: int | None = None


class Grouping:
    def __init__(self, samples: int) -> None:
        self._samples = samples
        self._partial: dict[int, list[Result]] = {}

    def completed_by(self, results: Iterable[Result]) -> Iterator[Group]:
        for result in results:
            self._partial.setdefault(result.index, []).append(result)
            if len(self._partial[result.index]) == self._samples:
                in_order = sorted(self._partial.pop(result.index), key=lambda each: each.sample)
                yield Group(result.index, result.input, in_order)
