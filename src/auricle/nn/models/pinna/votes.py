"""Pinna's parameter-free front end: each patch's pseudospectra and array-independent features."""

from typing import NamedTuple, override

import torch
from torch import Tensor, nn
from torch.nn import functional

from auricle.features.bands import BAND_COUNT, STEPS_PER_FRAME
from auricle.nn.layers.streaming import StreamState

FEATURE_COUNT = 16
PATCHES_PER_FRAME = BAND_COUNT * STEPS_PER_FRAME
_MAX_SHARPNESS = 48.0
_SOFTENING = 8  # The sharp pseudospectrum is this power of the soft one.
_LEVEL_DECAY = 0.94  # Per frame.
_FLOOR = 1e-5  # Relative to the recent mean power.
_EPSILON = 1e-30


class PatchEvidence(NamedTuple):
    """The front end's output. The pseudospectra lag the feature maps by one step.

    Attributes:
        pseudospectra: A sharp and a soft one, with 1 at the best direction, each of shape (batch x frames,
            PATCHES_PER_FRAME, points). The patches are in the order of `group_by_frame`.
        feature_maps: Invariant to channel order and level, shape (batch, FEATURE_COUNT, steps, bands).
        valid_mask: 0 for a patch that is silent or outside the band, shape (batch x frames, 1,
            PATCHES_PER_FRAME).
    """

    pseudospectra: list[Tensor]
    feature_maps: Tensor
    valid_mask: Tensor


def group_by_frame(patches: Tensor) -> Tensor:
    """Rearrange (batch, channels, steps, bands) to (batch x frames, channels, PATCHES_PER_FRAME)."""
    batch_size, channel_count = patches.shape[:2]
    frames = patches.reshape(batch_size, channel_count, -1, STEPS_PER_FRAME, BAND_COUNT).transpose(1, 2)
    return frames.reshape(-1, STEPS_PER_FRAME, BAND_COUNT).mT.reshape(-1, channel_count, PATCHES_PER_FRAME)


def ungroup_frames(frames: Tensor, batch_size: int) -> Tensor:
    """Rearrange (batch x frames, PATCHES_PER_FRAME, channels) to (batch, channels, steps, bands)."""
    channel_count = frames.shape[2]
    steps = frames.reshape(-1, BAND_COUNT, STEPS_PER_FRAME, channel_count).transpose(1, 2)
    return steps.reshape(batch_size, -1, BAND_COUNT, channel_count).permute(0, 3, 1, 2)


class FrontEnd(nn.Module):
    """Processes the output of `SteeredExtractor`.

    The channels are the outer axis of the patches, because ONNX Runtime is slow along short inner axes.
    """

    def __init__(self) -> None:
        super().__init__()
        self.spectra = _Pseudospectra()

    @override
    def forward(self, features: Tensor, beams: Tensor, bands: Tensor, state: StreamState) -> PatchEvidence:
        """Compute in single precision, and return the results in the autocast type."""
        device = features.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else features.dtype
        with torch.autocast(device, enabled=False):
            return self._compute_evidence(features, beams, bands, state, dtype)

    def _compute_evidence(
        self, features: Tensor, beams: Tensor, bands: Tensor, state: StreamState, dtype: torch.dtype
    ) -> PatchEvidence:
        batch_size = len(features)
        patches = state.prepend_history(features.flatten(3).permute(0, 3, 1, 2), 2)
        residual = patches[:, :1] * patches[:, :1]
        waves = patches[:, 2:]
        dominant_power = (waves * waves).sum(1, keepdim=True)
        power = dominant_power + residual
        waves = waves / (dominant_power + _EPSILON).sqrt()
        # Dot products with these two give the real and imaginary parts of the complex inner product.
        quadrature = torch.stack([waves[:, 1::2], -waves[:, 0::2]], 2).flatten(1, 2)
        pair = torch.stack([waves, quadrature], 1)

        slopes, noise_fit = bands[:, :, None].split(1, 1)
        sharpness = (1 / slopes).clamp(max=_MAX_SHARPNESS) / _SOFTENING
        scaled = (pair[:, :, :, 1:-1] * sharpness.sqrt()[:, None]).unflatten(3, (-1, STEPS_PER_FRAME))
        operands = scaled.permute(0, 3, 1, 4, 2, 5).flatten(2, 4).mT.unflatten(3, (2 * STEPS_PER_FRAME, -1))
        products = operands @ beams[:, None, :, 1:].flatten(3, 4)
        pseudospectra, summaries = self.spectra(products, dtype)
        best, sharp_mean, soft_mean = ungroup_frames(summaries, batch_size).split(1, 1)

        lag1, lag2, lower_band = _compute_wave_correlations(waves, pair).split(1, 1)
        fit = best / sharpness
        coherence = (1 - residual / (power + _EPSILON))[:, :, 2:]
        is_valid = power.sign()
        step_index = torch.arange(fit.shape[2], device=fit.device)[:, None] % STEPS_PER_FRAME
        band_position = torch.linspace(-1, 1, BAND_COUNT, device=fit.device).expand_as(slopes)
        band_features = torch.cat([slopes.log() / 3 + 1, band_position, 4 * noise_fit - 1], 1)
        feature_maps = [
            _compute_level_features(power, is_valid[:, :, 2:], state),
            -0.5 * (1.01 - torch.cat([fit, lag1, lower_band, coherence], 1)).log(),
            2 * fit - 1,
            (step_index / 3 - 1).expand_as(fit),
            2 * torch.cat([lag1, lag2], 1) - 1,
            (sharp_mean + 1e-4).log() * 0.5 + 1,
            2 * soft_mean - 1,
            band_features.expand(-1, -1, fit.shape[2], -1),
        ]
        valid_mask = group_by_frame(is_valid[:, :, 1:-1])
        return PatchEvidence(pseudospectra, torch.cat(feature_maps, 1).to(dtype), valid_mask.to(dtype))


class _Pseudospectra(nn.Module):
    """The computation per patch and point, as a module so that it can be compiled."""

    @override
    def forward(self, products: Tensor, dtype: torch.dtype) -> tuple[list[Tensor], Tensor]:
        """Take the parts of the inner products, shape (batch, frames, bands, 2 x STEPS_PER_FRAME, points)."""
        point_count = products.shape[4]
        squares = (products * products).reshape(-1, 2, STEPS_PER_FRAME * point_count)
        fit = squares.sum(1).reshape(-1, PATCHES_PER_FRAME, point_count)
        best = fit.amax(2, keepdim=True)
        soft = (fit - best).exp()
        sharp = soft
        for _ in range(_SOFTENING.bit_length() - 1):
            sharp = sharp * sharp
        summaries = torch.cat([best, sharp.mean(2, keepdim=True), soft.mean(2, keepdim=True)], 2)
        return [sharp.to(dtype), soft.to(dtype)], summaries


def _compute_wave_correlations(waves: Tensor, pair: Tensor) -> Tensor:
    """Correlate each patch's wave with those one step earlier, two steps earlier and one band lower."""
    current = pair[:, :, :, 2:]
    others = waves[:, :, 1:-1], waves[:, :, :-2], functional.pad(waves[:, :, 2:, :-1], (1, 0))
    products = torch.stack([(current * other[:, None]).sum(2) for other in others], 1)
    return (products * products).sum(2)


def _compute_level_features(power: Tensor, is_valid: Tensor, state: StreamState) -> Tensor:
    """Return the log power relative to the band's recent mean, to the overall mean and to the last step."""
    batch_size = len(power)
    current, earlier, is_valid = (
        values.reshape(-1, STEPS_PER_FRAME, BAND_COUNT)
        for values in (power[:, :, 2:], power[:, :, 1:-1], is_valid)
    )
    weight, power_sum = _compute_decaying_sum(torch.stack([is_valid, current], 1), state).split(1, 1)
    weight = weight + 1e-6
    mean_power = power_sum.sum(2, keepdim=True) / weight.sum(2, keepdim=True) + _EPSILON
    level, earlier_level = ((values + _FLOOR * mean_power).log() for values in (current, earlier))
    mean_level = _compute_decaying_sum((level * is_valid)[:, None], state) / weight
    levels = (level - mean_level) * 0.5, (level - mean_power.log()) / 3 + 1, (level - earlier_level) * 0.5
    stacked = torch.cat([values.reshape(batch_size, 1, -1, BAND_COUNT) for values in levels], 1)
    return (stacked * is_valid.reshape(batch_size, 1, -1, BAND_COUNT)).clamp(-5, 5)


def _compute_decaying_sum(values: Tensor, state: StreamState) -> Tensor:
    """Sum (batch x frames, channels, steps, bands) over the steps and, with a decay, over earlier frames."""
    sums = values.sum(2)
    return state.continue_scan(torch.full_like(sums, _LEVEL_DECAY), sums)
