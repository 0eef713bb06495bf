"""Constructors of specs for networks with a vector output. A user's network file assigns one to DESIGN."""

from collections.abc import Callable
from functools import partial
from typing import Any

from auricle.features.harmonic import HarmonicExtractor
from auricle.features.pair import PairExtractor
from auricle.nn.models import sphere_network
from auricle.nn.network import Network
from auricle.nn.signatures import build_vector_signature
from auricle.nn.spec import NetworkSpec


def pair_design(name: str, build: Callable[[Any], Network], config: Any) -> NetworkSpec:
    """Specify a two-microphone network, which `build` creates from `config`, a frozen dataclass."""
    return NetworkSpec(name=name, build=build, config=config, input=PairExtractor(), recipe="pair-moving")


def sphere_design(name: str, build: Callable[[Any], Network], config: Any = None) -> NetworkSpec:
    """Specify a spherical-array network, which `build` creates from `config` or the shared default."""
    return NetworkSpec(
        name=name,
        build=build,
        config=config or sphere_network.Config(),
        input=HarmonicExtractor(),
        recipe="sphere-static",
        window_frames=sphere_network.WINDOW_FRAMES,
        build_export_signature=partial(build_vector_signature, has_dynamic_length=False),
    )
