"""Rendering and mixing of a scene's sources and noise."""

from typing import NamedTuple

import numpy as np

from auricle.arraytypes import BoolArray, FloatArray
from auricle.datasets.corpus import Corpus, compute_frame_power
from auricle.dsp.timebase import FRAME_SAMPLES
from auricle.simulation import faults, noise
from auricle.simulation.reflections import Acoustics
from auricle.simulation.rendering import render_paths
from auricle.simulation.sampling import LEAD_SAMPLES, SceneSpec

_PEAK_LEVEL = 0.5


class Mixture(NamedTuple):
    """A rendered scene, normalized to a peak of 0.5.

    Attributes:
        audio: Shape (microphones, samples).
        direct: Each source's direct path, shape (sources, microphones, samples).
        references: See `Scene`; shape (sources, 1, samples), or (sources, 0, samples) without them.
        active: Shape (sources, frames).
    """

    audio: FloatArray
    direct: FloatArray
    references: FloatArray
    active: BoolArray


def render_mixture(spec: SceneSpec, sounds: Corpus | None, has_references: bool) -> Mixture:
    """Render the scene `spec`, whose generators are consumed. `sounds` is the corpus for recorded noise."""
    mixture, direct, references = _render_sources(spec, has_references)
    active = np.array([source.active for source in spec.sources], bool).reshape(-1, spec.frame_count)
    noise_level = 0.0
    if spec.snr_db is not None:
        reference = direct.sum(axis=0) if spec.recipe.noise.snr_against == "direct" else mixture
        signal_level = _compute_rms(reference, active.sum(axis=0) > 0) if spec.sources else 1.0
        noise_level = signal_level * 10 ** (-spec.snr_db / 20)
        background = _render_noise(spec, sounds)
        mixture += noise_level / _compute_rms(background, slice(None)) * background
    if spec.channel_errors is not None:
        for signals in (mixture, *direct, *references):
            signals[:] = faults.apply_channel_errors(signals, spec.channel_errors[: len(signals)])
    if spec.hum is not None:
        mixture += noise_level * spec.hum
    scale = _PEAK_LEVEL / max(float(np.abs(mixture).max()), 1e-20)
    return Mixture(scale * mixture, scale * direct, scale * references, active)


def _render_sources(spec: SceneSpec, has_references: bool) -> tuple[FloatArray, FloatArray, FloatArray]:
    array = spec.physical_array
    mixture = np.zeros((array.microphone_count, spec.frame_count * FRAME_SAMPLES), np.float32)
    direct = np.zeros((len(spec.sources), *mixture.shape), np.float32)
    references = np.zeros((len(spec.sources), int(has_references), mixture.shape[1]), np.float32)
    for index, source in enumerate(spec.sources):
        rendering = render_paths(
            source.signal,
            spec.room,
            array,
            spec.array_trajectory,
            source.trajectory,
            source.acoustics,
            source.rng,
            has_references,
        )
        channels = rendering.total.T
        if spec.has_scattering:
            channels = faults.add_scattering(channels, len(mixture), source.rng)
        total, early = np.split(channels, [len(mixture)])
        reference = total if spec.recipe.sources.level_at == "array" else source.signal
        gain = 10 ** (source.level_db / 20) / _compute_rms(reference[..., LEAD_SAMPLES:], source.active)
        mixture += gain * total[:, LEAD_SAMPLES:]
        direct[index] = gain * rendering.direct[LEAD_SAMPLES:].T
        references[index] = gain * early[:, LEAD_SAMPLES:]
    return mixture, direct, references


def _render_noise(spec: SceneSpec, sounds: Corpus | None) -> FloatArray:
    array = spec.physical_array
    sample_count = spec.frame_count * FRAME_SAMPLES
    rng = spec.noise_rng
    match spec.noise_kind:
        case "white":
            return noise.sample_white(array.microphone_count, sample_count, rng)
        case "pink":
            return noise.sample_pink(array.microphone_count, sample_count, rng)
        case "diffuse":
            return noise.sample_diffuse_pink(array, sample_count, rng)
        case "recorded":
            assert sounds
            return noise.sample_diffuse_recording(array, sample_count, sounds, rng)
        case "directional":
            placement = spec.room, spec.array_trajectory, Acoustics(spec.recipe.room.exact)
            return noise.sample_directional(array, LEAD_SAMPLES + sample_count, *placement, rng)[
                :, LEAD_SAMPLES:
            ]


def _compute_rms(signals: FloatArray, frames: BoolArray | slice) -> float:
    return max(float(np.sqrt(compute_frame_power(signals)[frames].mean())), 1e-12)
