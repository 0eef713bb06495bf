"""A custom network in one file. my_comparison.toml compares it with others.

Run: auricle reproduce examples/my_comparison.toml --budget 10 --speech LibriSpeech
"""

from dataclasses import dataclass

from torch import Tensor, nn

from auricle.nn.catalogue import pair_design
from auricle.nn.layers.planes import polar_planes
from auricle.nn.layers.recurrent import Recurrent
from auricle.nn.models.pair_network import BINS, PairNetwork
from auricle.schema import key


@dataclass(frozen=True)
class Config:
    width: int = key(128, 2, 1024)  # The default, and the limits of `--set model.width=...`.
    tracks: int = key(2, 1, 4)


class PolarFeatures(nn.Module):
    def forward(self, spectra: Tensor) -> Tensor:
        """Return shape (batch, steps, features)."""
        return polar_planes(spectra, "relative").transpose(1, 2).flatten(2)


class MyNetwork(PairNetwork):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.front = PolarFeatures()
        self.embed = nn.Sequential(nn.Linear(4 * BINS, config.width), nn.ReLU())
        self.units = Recurrent(nn.GRU, config.width, config.width)
        self.head = nn.Linear(config.width, 3 * config.tracks)


DESIGN = pair_design("my-network", MyNetwork, Config())
