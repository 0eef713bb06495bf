"""Conversion of input features to feature maps of shape (batch, channels, steps, bins)."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from auricle.schema import key

Phase = Literal["raw", "relative"]  # Each microphone's phase, or their difference as cosine and sine.


def polar_planes(spectra: Tensor, phase: Phase) -> Tensor:
    """Convert a pair's `spectra` (batch, steps, bins, 2, 2) to log magnitudes and phases, in 4 channels."""
    real, imaginary = spectra.unbind(-1)
    magnitude = (real.square() + imaginary.square()).sqrt()
    levels = torch.log10(magnitude / (magnitude.mean((1, 2, 3), keepdim=True) + 1e-20) + 1e-3)
    cosines, sines = (part / magnitude.clamp(min=1e-18) for part in (real, imaginary))
    if phase == "raw":
        phases = torch.atan2(sines, torch.where(magnitude > 0, cosines, 1))
    else:
        cos1, cos2 = cosines.unbind(-1)
        sin1, sin2 = sines.unbind(-1)
        phases = torch.stack([cos1 * cos2 + sin1 * sin2, sin1 * cos2 - cos1 * sin2], dim=-1)
    return torch.cat([levels, phases], dim=-1).permute(0, 3, 1, 2)


def compute_cartesian_maps(spectra: Tensor) -> Tensor:
    """Convert a pair's `spectra` (batch, steps, bins, 2, 2) to level-normalized real and imaginary parts."""
    scale = spectra.square().sum(4).sqrt().mean((1, 2, 3), keepdim=True) + 1e-20
    return (spectra.flatten(3) / scale).permute(0, 3, 1, 2)


@dataclass(frozen=True)
class HarmonicScaling:
    """Normalization of harmonic features."""

    aligned: bool = True  # Remove the phase of each bin's order-0 harmonic, which is the source signal's.
    compression: float = key(0.7, 0, 1)  # Each bin is divided by this power of its norm.


def compute_harmonic_maps(harmonics: Tensor, scaling: HarmonicScaling) -> Tensor:
    """Convert `harmonics` (batch, steps, bins, harmonics, 2) to complex maps with about unit mean square."""
    harmonics = harmonics / (harmonics.abs().mean((1, 2, 3, 4), keepdim=True) + 1e-20)
    real, imaginary = harmonics.unbind(-1)
    power = (real.square() + imaginary.square()).mean(3, keepdim=True)
    gain = (power + 1e-6) ** (-scaling.compression / 2)
    gain = gain * ((gain.square() * power).mean((1, 2), keepdim=True) + 1e-12).rsqrt()
    if scaling.aligned:
        cosine = real[..., :1]
        sine = imaginary[..., :1]
        gain = gain * (cosine.square() + sine.square() + 1e-12).rsqrt()
        real, imaginary = real * cosine + imaginary * sine, imaginary * cosine - real * sine
    return torch.stack([gain * real, gain * imaginary], -1).flatten(3).permute(0, 3, 1, 2)
