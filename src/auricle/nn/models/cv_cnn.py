"""CV-CNN: complex convolutions with complex batch norm and dropout."""

from torch import nn

from auricle.features.harmonic import HARMONIC_COUNT
from auricle.nn.layers import complex
from auricle.nn.models.sphere_network import Config, SphereNetwork, build_levels

_DROPOUT = 0.2


class CvCnn(SphereNetwork):
    """Complex convolution, batch norm and ReLU at each level, followed by dropout."""

    def __init__(self, config: Config) -> None:
        super().__init__(
            config,
            build_levels(HARMONIC_COUNT, config, _build_layer),
            complex.Dropout(_DROPOUT),
            is_complex=True,
        )


def _build_layer(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(complex.Convolution(inputs, outputs), complex.BatchNorm(outputs), complex.ReLU())
