"""Separation of a recording of any length, in overlapping chunks."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from auricle.arraytypes import ComplexArray, FloatArray, SampleArray
from auricle.dsp.linalg import normalize
from auricle.geometry.array import Array
from auricle.separation.dereverberation import PAST_STEPS
from auricle.separation.estimation import Analysis, MaskFunction, analyze_spectra, estimate_sources
from auricle.separation.microphones import MicrophoneSet
from auricle.separation.mixture import MixtureConfig, build_priors
from auricle.separation.paths import ACTIVE_GAP_S, SourcePath, compute_activity, compute_gates
from auricle.separation.pooling import ChunkPooling
from auricle.separation.synthesis import AudioPart, Synthesizer
from auricle.separation.tiles import from_tiles, to_tiles

_CORE_STEPS = 320  # Output per chunk.
_MARGIN_STEPS = 64  # Context on each side.
_SLAB_BINS = 1040  # Up to 8 kHz. Higher bins form further slabs, which bounds the memory.
_MOTION_COSINE = np.cos(np.radians(8))  # A source that leaves this cone around its mean direction moves.


class _SceneConfig(NamedTuple):
    block_steps: int  # Steps that share a spatial covariance; 0 for the whole chunk.
    smoothing_blocks: float
    mixture: MixtureConfig


_STATIC_CONFIG = _SceneConfig(0, 1, MixtureConfig(iteration_count=3, prior_steps=10))
_SEATED_CONFIG = _SceneConfig(32, 4, MixtureConfig(iteration_count=3, diffuse=0.1, white=0.005))
_MOVING_CONFIG = _SceneConfig(8, 2.5, MixtureConfig(iteration_count=2))


class Chunk:
    """Consecutive steps of a recording, and the tracks that are active in them.

    Args:
        microphones: Produced the spectra.
        spectra: Shape (steps, microphones, bins).
        first_step: Index of the first step in the recording.
        paths: All sources, by track id.

    Attributes:
        gaps_s: For each active track, the time from each step to its nearest row. Steps fill whole blocks.
    """

    def __init__(
        self, microphones: MicrophoneSet, spectra: ComplexArray, first_step: int, paths: dict[int, SourcePath]
    ) -> None:
        self._microphones = microphones
        self._spectra = spectra
        self._paths = paths
        self._time_s = microphones.compute_times_s(
            first_step, len(spectra) + -len(spectra) % _SEATED_CONFIG.block_steps
        )
        gaps_s = {track: path.compute_gaps_s(self._time_s) for track, path in paths.items()}
        self.gaps_s = {track: gaps for track, gaps in gaps_s.items() if gaps.min() < ACTIVE_GAP_S}

    def analyze_slabs(self) -> Iterator[tuple[Analysis, FloatArray, ChunkPooling]]:
        """Yield the first three arguments of `estimate_sources` for each slab, from the lowest bins up."""
        step_count = len(self._time_s)
        gaps_s = np.column_stack(list(self.gaps_s.values()))
        bearings = np.stack([self._paths[track].sample_bearings(self._time_s) for track in self.gaps_s], 1)
        config = _select_config(bearings[..., :3], gaps_s)
        block_steps = config.block_steps or step_count
        pooling = ChunkPooling(step_count // block_steps, config.smoothing_blocks)
        live, gains = self._microphones.compute_gains(self._spectra, pooling)
        activity = compute_activity(gaps_s)
        padding = (PAST_STEPS, step_count - len(self._spectra)), (0, 0), (0, 0)
        for start in range(0, self._spectra.shape[2], _SLAB_BINS):
            bins = slice(start, start + _SLAB_BINS)
            spectra = to_tiles(np.pad(self._spectra[:, live, bins] * gains[:, None], padding))
            responses = self._microphones.compute_responses(
                bearings[block_steps // 2 :: block_steps], live, bins
            )
            priors = build_priors(*responses, config.mixture)
            yield (
                analyze_spectra(
                    spectra, priors, activity, pooling, config.mixture.iteration_count, not start
                ),
                activity,
                pooling,
            )

    def separate(self, compute_masks: MaskFunction) -> dict[int, ComplexArray]:
        """Return the spectra (steps, bins) of the active tracks."""
        if not self.gaps_s:
            return {}
        slabs = [
            from_tiles(estimate_sources(*arguments, None if index else compute_masks))
            for index, arguments in enumerate(self.analyze_slabs())
        ]
        estimates = np.concatenate(slabs, axis=2)[..., : self._spectra.shape[2]]
        return {
            track: estimates[:, index] * uniform_filter1d(compute_gates(gaps_s), 5)[:, None]
            for index, (track, gaps_s) in enumerate(self.gaps_s.items())
        }


def separate_chunks(
    blocks: Iterable[SampleArray],
    array: Array,
    sample_rate: float,
    paths: dict[int, SourcePath],
    compute_masks: MaskFunction,
) -> Iterator[AudioPart]:
    """Yield consecutive parts of the sources' audio, in memory that does not grow with the recording.

    Args:
        blocks: The whole recording, each of shape (samples, channels).
        array: The microphones, configured for the recording's channels.
        sample_rate: In Hz.
        paths: The sources, by track id.
        compute_masks: The mask network.
    """
    microphones = MicrophoneSet(array, sample_rate)
    synthesizer = Synthesizer(microphones.hop)
    for spectra, first_step, core, sample_count in _generate_chunks(blocks, microphones):
        estimates = Chunk(microphones, spectra, first_step, paths).separate(compute_masks)
        cores = {track: estimate[core] for track, estimate in estimates.items()}
        yield synthesizer.push(cores, core.stop - core.start, sample_count)


def _generate_chunks(
    blocks: Iterable[SampleArray], microphones: MicrophoneSet
) -> Iterator[tuple[ComplexArray, int, slice, int]]:
    """Yield spectra (steps, microphones, bins), their first step, their core, and the samples so far."""
    parts = []
    first_step = 0
    core = slice(0, _CORE_STEPS)
    sample_count = 0
    stride = _MARGIN_STEPS * microphones.hop
    for block in blocks:
        for start in range(0, len(block), stride):
            parts.append(microphones.push(block[start : start + stride]))
            sample_count += len(block[start : start + stride])
            if sum(map(len, parts)) >= core.stop + _MARGIN_STEPS:
                spectra = np.concatenate(parts)
                parts = [spectra[core.stop - _MARGIN_STEPS :]]
                yield spectra[: core.stop + _MARGIN_STEPS], first_step, core, sample_count
                first_step += core.stop - _MARGIN_STEPS
                core = slice(_MARGIN_STEPS, _MARGIN_STEPS + _CORE_STEPS)
    spectra = np.concatenate([*parts, microphones.flush()])
    yield spectra, first_step, slice(core.start, len(spectra)), sample_count


def _select_config(directions: FloatArray, gaps_s: FloatArray) -> _SceneConfig:
    """Choose the settings for `directions` (steps, sources, 3), which are `gaps_s` from their rows."""
    if not gaps_s.any():
        return _STATIC_CONFIG
    for source_directions, is_active in zip(directions.swapaxes(0, 1), gaps_s.T <= ACTIVE_GAP_S):
        active = normalize(source_directions[is_active])
        if np.percentile(active @ normalize(active.mean(axis=0)), 15) < _MOTION_COSINE:
            return _MOVING_CONFIG
    return _SEATED_CONFIG
