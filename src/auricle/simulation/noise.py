"""Noise generators. Each returns shape (microphones, samples), at an arbitrary level."""

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.datasets.corpus import Corpus
from auricle.geometry.array import Array
from auricle.simulation import diffuse
from auricle.simulation.motion import Trajectory
from auricle.simulation.reflections import Acoustics
from auricle.simulation.rendering import render
from auricle.simulation.room import Room
from auricle.simulation.signals import apply_highpass

_PINK_GAINS = (1 / np.sqrt(np.maximum(diffuse.FREQUENCIES_HZ, 100))).astype(np.float32)[:, None, None]
_CHANNEL_OFFSET = 4000  # Samples between the excerpts of one recording that serve as independent signals.


def sample_white(channel_count: int, sample_count: int, rng: np.random.Generator) -> FloatArray:
    """Return white noise that is independent between channels."""
    return rng.standard_normal((channel_count, sample_count), np.float32)


def sample_pink(channel_count: int, sample_count: int, rng: np.random.Generator) -> FloatArray:
    """Return independent noise that falls by 3 dB per octave above 100 Hz."""
    return diffuse.synthesize_blocks(
        _PINK_GAINS * diffuse.sample_white_blocks(channel_count, sample_count, rng), sample_count
    )


def sample_diffuse_pink(array: Array, sample_count: int, rng: np.random.Generator) -> FloatArray:
    """Return isotropic pink noise as `array` receives it."""
    spectra = _PINK_GAINS * diffuse.sample_white_blocks(array.microphone_count, sample_count, rng)
    return diffuse.synthesize_blocks(diffuse.apply_diffuse_mixing(array, spectra), sample_count)


def sample_diffuse_recording(
    array: Array, sample_count: int, corpus: Corpus, rng: np.random.Generator
) -> FloatArray:
    """Return an isotropic field with the spectrogram of a recording from `corpus`.

    Each channel uses a different offset and each block a random phase. A hum or a short loop would otherwise
    stay coherent and have a direction.
    """
    microphone_count = array.microphone_count
    signal = corpus.sample_clip(
        int(rng.integers(len(corpus.speakers))),
        sample_count + min(microphone_count, 8) * _CHANNEL_OFFSET,
        rng,
    )
    excerpts = np.stack(
        [np.roll(signal, -channel * _CHANNEL_OFFSET)[:sample_count] for channel in range(microphone_count)]
    )
    spectra = np.abs(diffuse.analyze_blocks(excerpts)) * diffuse.sample_white_blocks(
        microphone_count, sample_count, rng
    )
    return diffuse.synthesize_blocks(diffuse.apply_diffuse_mixing(array, spectra), sample_count)


def sample_directional(
    array: Array,
    sample_count: int,
    room: Room,
    array_trajectory: Trajectory,
    acoustics: Acoustics,
    rng: np.random.Generator,
) -> FloatArray:
    """Return pink noise from a point source in `room`, far from `array_trajectory`."""
    positions = rng.uniform(0.1, room.size_m - 0.1, (4, 3))
    distances = np.linalg.norm(
        positions[:, None] - array_trajectory.position_at(np.linspace(0, 1, 9)), axis=2
    )
    signal = apply_highpass(sample_pink(1, sample_count, rng)[0])
    return render(
        signal, room, array, array_trajectory, positions[distances.min(axis=1).argmax()], acoustics, rng
    ).total.T
