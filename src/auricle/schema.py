"""Declaration of configuration fields."""

from dataclasses import field
from typing import Any


def key(default: Any, low: float, high: float) -> Any:
    """Declare a dataclass field whose numbers `auricle.config.apply_overrides` checks against limits.

    Args:
        default: The default value.
        low: Inclusive minimum of every number in the value.
        high: Inclusive maximum.
    """
    return field(default=default, metadata={"limits": (low, high)})
