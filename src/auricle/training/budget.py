"""The limits of a training run."""

import math
from dataclasses import dataclass

from auricle.errors import InputError


@dataclass(frozen=True)
class Budget:
    """A run ends at the first of these limits, or after its epochs.

    Attributes:
        minutes: Wall time, or None for no limit.
        audio_hours: Hours of training audio, or None for no limit.
    """

    minutes: float | None = None
    audio_hours: float | None = None

    def __post_init__(self) -> None:
        for name, limit in (("minutes", self.minutes), ("hours", self.audio_hours)):
            if not (limit is None or 0 < limit < math.inf):
                raise InputError(f"{name} must be above 0, got {limit:g}")

    @property
    def is_limited(self) -> bool:
        """Whether there is any limit."""
        return bool(self.minutes or self.audio_hours)

    @property
    def wall_s(self) -> float:
        """The wall time in seconds, which may be infinite."""
        return 60 * (self.minutes or math.inf)

    @property
    def audio_s(self) -> float:
        """The training audio in seconds, which may be infinite."""
        return 3600 * (self.audio_hours or math.inf)

    def scale(self, factor: float) -> Budget:
        """Return the budget with each limit multiplied by `factor`."""
        return Budget(self.minutes and factor * self.minutes, self.audio_hours and factor * self.audio_hours)
