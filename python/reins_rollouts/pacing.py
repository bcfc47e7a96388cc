from collections import Counter, deque
from collections.abc import Iterable

STEPS_REMEMBERED = 8


class Pacing:
    """Decides how many tasks a stream may start, and which finished group the trainer gets next.

    Dropping stale groups would starve the slow tasks, so none is dropped. Instead, no more tasks are started than the
    trainer will take before they are too stale, and a group waits if it would take the last place of an older one.
    """

    def __init__(self, groups_max: int, max_staleness: int | None, groups_per_step: int | None) -> None:
        self._groups_max, self._max_staleness, self._groups_per_step = groups_max, max_staleness, groups_per_step
        self.version = 0
        # The policy's version when each task was started, until its group is taken.
        self.started_at: dict[int, int] = {}
        self._taken = 0
        self._recent_steps: deque[int] = deque(maxlen=STEPS_REMEMBERED)

    def note_version(self, version: int) -> None:
        if version > self.version and self._taken:
            self._recent_steps.append(max(1, self._taken // (version - self.version)))
        if version != self.version:
            self.version, self._taken = version, 0

    def room(self) -> int:
        """How many more tasks may be started now."""
        return max(0, min(self._groups_max, self._places_for(self.version)) - len(self.started_at))

    def take(self, finished: Iterable[int]) -> int | None:
        """The task whose group goes next, or None if the trainer must wait."""
        oldest = min(finished, key=self.started_at.__getitem__, default=None)
        if oldest is None:
            return None
        older = 0
        for version, count in sorted(Counter(self.started_at.values()).items()):
            older += count
            if version < self.started_at[oldest] and older >= self._places_for(version):
                return None
        del self.started_at[oldest]
        self._taken += 1
        return oldest

    def _places_for(self, version: int) -> int:
        """How many more groups the trainer will take before those of this version are too stale."""
        if self._max_staleness is None:
            return self._groups_max + 1
        # Before the first update, all that is known is that the trainer has asked for one more.
        step = self._groups_per_step or min(self._recent_steps, default=self._taken + 1)
        return max(step - self._taken, 1) + (version + self._max_staleness - self.version) * step
