"""SHPM-CR: SHPM-R with complex layers, on the harmonics themselves."""

from auricle.features.harmonic import HARMONIC_COUNT
from auricle.nn.models.sphere_network import Config, SphereNetwork, build_complex_convolution, build_levels


class ShpmCr(SphereNetwork):
    """One complex convolution per level."""

    def __init__(self, config: Config) -> None:
        super().__init__(
            config, build_levels(HARMONIC_COUNT, config, build_complex_convolution), is_complex=True
        )
