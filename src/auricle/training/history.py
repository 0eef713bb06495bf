"""The progress of a training run. The field names are keys of the checkpoint."""

from dataclasses import dataclass, field
from typing import NamedTuple

from torch import Tensor

from auricle.training.schedule import TrainingConfig

_PLATEAU_FACTOR = 0.8
_PLATEAU_PATIENCE = 2
_WARM_UP_STEPS = 20
_DECAY_FRACTION = 0.7


class ValidationRecord(NamedTuple):
    """The metrics at one validation, and one row of history.csv."""

    step: int
    minutes: float
    audio_hours: float
    train_loss: float  # Mean since the previous record.
    valid_loss: float
    acc5: float
    acc10: float
    acc15: float


@dataclass
class History:
    """Counters, validation records and the best weights so far."""

    step: int = 0
    seconds: float = 0.0
    audio_s: float = 0.0
    progress: float = 0.0  # Consumed fraction of the budget.
    loss_sum: float = 0.0  # Since the last validation.
    points: list[ValidationRecord] = field(default_factory=list)
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.points = [ValidationRecord(*values) for values in self.points]

    @property
    def best(self) -> ValidationRecord:
        """The record with the lowest validation loss."""
        return min(self.points, key=lambda record: record.valid_loss)

    @property
    def steps_since_validation(self) -> int:
        """Steps since the last validation."""
        return self.step - (self.points[-1].step if self.points else 0)

    def compute_rate_factor(self, config: TrainingConfig) -> float:
        """Return the current learning rate as a fraction of the peak rate in `config`."""
        if config.decay == "linear":
            return self._compute_linear_factor(config.final_share)
        return self._compute_plateau_factor() if config.decay == "plateau" else 1

    def has_stalled(self, patience: int) -> bool:
        """Return whether the last `patience` validations brought no improvement. 0 disables this."""
        return bool(patience and self.points) and self.best not in self.points[-patience:]

    def _compute_linear_factor(self, final_factor: float) -> float:
        """Warm up, hold, then decay linearly to `final_factor`."""
        falling = final_factor + (1 - final_factor) * (1 - self.progress) / _DECAY_FRACTION
        return min((self.step + 1) / _WARM_UP_STEPS, 1, falling)

    def _compute_plateau_factor(self) -> float:
        """Reduce the rate each time the validation loss has plateaued."""
        factor = 1.0
        best = float("inf")
        stalled = 0
        for record in self.points:
            best, stalled = (record.valid_loss, 0) if record.valid_loss < best else (best, stalled + 1)
            if stalled > _PLATEAU_PATIENCE:
                factor = factor * _PLATEAU_FACTOR
                stalled = 0
        return factor
