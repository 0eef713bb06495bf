"""The training configuration, and its presets."""

from dataclasses import dataclass, replace
from typing import Literal

from auricle.nn.spec import NetworkSpec
from auricle.schema import key


@dataclass(frozen=True)
class TrainingConfig:
    """The `schedule.*` keys."""

    epochs: float = key(80.0, 1e-6, 1e6)  # One epoch is the duration of the training set.
    batch: int = key(8, 1, 4096)  # Crops per step and device.
    crop_s: float = key(4.0, 0.2, 60)  # Ignored if the network has a fixed window.
    reuse: int = key(12, 1, 1000)  # Crops per clip before eviction, if the set exceeds the cache.
    adam_rate: float = key(0.002, 0, 1)
    muon_rate: float = key(0.007, 0, 1)  # For matrices; 0 trains them with Adam too.
    weight_decay: float = key(0.03, 0, 1)  # Applies to Muon only.
    decay: Literal["linear", "plateau", "none"] = "linear"
    patience: int = key(0, 0, 1e6)  # Early stopping, in validations; 0 disables it.
    final_share: float = key(0.005, 0, 1)  # Final learning rate of linear decay, relative to the peak.
    # Final fraction of the run with frozen batch-norm statistics.
    settled_share: float = key(0.5, 0, 1)
    augment: bool = True  # Random rotation or reflection, spectral coloring and band limiting.
    heat_weight: float = key(10.0, 0, 1000)  # Of the auxiliary heat-map loss on inner layers.
    angle_weight: float = key(0.1, 0, 1000)  # Of the loss on the logarithm of the angular error.
    causal_share: float = key(0.3, 0, 1)  # Fraction of clips that Pinna processes causally.
    valid_clips: int = key(128, 1, 1e6)  # Maximum number of validation clips.
    max_gradient_norm: float = key(2.0, 0, 1e6)  # 0 disables clipping.


_PAPER_BASE = TrainingConfig(
    reuse=1,
    adam_rate=0.001,
    muon_rate=0,
    settled_share=0,
    augment=False,
    heat_weight=0,
    angle_weight=0,
    valid_clips=10**6,
)
_PAIR_PRESETS = {
    "fast": TrainingConfig(),
    "paper": replace(_PAPER_BASE, batch=16, crop_s=4.5, decay="plateau"),
}
_PINNA_PRESETS = {"fast": TrainingConfig(batch=3, reuse=5, muon_rate=0.005, angle_weight=0.2, valid_clips=96)}
_PRESETS = {  # Keyed by network name, or else by the kind of feature extractor.
    "pair": _PAIR_PRESETS,
    "harmonics": {
        "fast": TrainingConfig(batch=16, reuse=64, adam_rate=0.0025, muon_rate=0.009, valid_clips=512),
        "paper": replace(_PAPER_BASE, epochs=100, batch=64, decay="none", patience=20),
    },
    "beams": {"fast": TrainingConfig(batch=6, crop_s=0.8, reuse=48, augment=False, valid_clips=32)},
    **dict.fromkeys(("pinna", "pinna-large"), _PINNA_PRESETS),
    # These two process every bin separately, which is ten times slower.
    **dict.fromkeys(
        ("ipdnet", "tf-mamba"),
        _PAIR_PRESETS | {"fast": TrainingConfig(batch=2, crop_s=0.8, heat_weight=0, valid_clips=4)},
    ),
}


def get_presets(spec: NetworkSpec) -> dict[str, TrainingConfig]:
    """Return the presets for the network `spec`, by name."""
    return _PRESETS.get(spec.name) or _PRESETS[spec.input.kind]
