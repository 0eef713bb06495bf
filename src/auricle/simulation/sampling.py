"""Sampling of a `SceneSpec` from a recipe: everything random about a scene that precedes rendering."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from auricle.arraytypes import BoolArray, ComplexArray, FloatArray
from auricle.datasets.corpus import Corpus
from auricle.dsp.timebase import FRAME_SAMPLES, FRAMES_PER_SECOND, SAMPLE_RATE
from auricle.geometry.array import Array
from auricle.simulation import faults
from auricle.simulation.motion import Trajectory
from auricle.simulation.placement import sample_geometry
from auricle.simulation.random_arrays import sample_array
from auricle.simulation.recipe import NoiseKind, Recipe
from auricle.simulation.reflections import Acoustics
from auricle.simulation.room import Room
from auricle.simulation.signals import SignalSampler, sample_signal
from auricle.simulation.synthetic import synthesize_sound
from auricle.simulation.voice import synthesize_voice

LEAD_FRAMES = 4  # Rendered and discarded, so that reverberation is present at time 0.
LEAD_SAMPLES = LEAD_FRAMES * FRAME_SAMPLES


@dataclass(frozen=True, kw_only=True)
class SourceSpec:
    """One source of a scene.

    Attributes:
        trajectory: Its path, including the lead-in.
        signal: The emitted signal, including the lead-in, shape (samples,).
        active: Its activity after the lead-in, shape (frames,).
        is_speech: Whether the signal is a voice.
        level_db: Relative level.
        acoustics: The propagation model, with the source's directivity.
        rng: For the random parts of rendering.
    """

    trajectory: Trajectory
    signal: FloatArray
    active: BoolArray
    is_speech: bool
    level_db: float
    acoustics: Acoustics
    rng: np.random.Generator


@dataclass(frozen=True, kw_only=True)
class SceneSpec:
    """A scene that is ready to render.

    Attributes:
        recipe: The recipe, or its clean variant.
        frame_count: Labelled frames, after the lead-in.
        array: The array as it is described to a method.
        physical_array: The array that records, with the recipe's geometry faults.
        array_trajectory: Its path, including the lead-in.
        room: The room, with the recipe's wall faults.
        rt60_s: The nominal reverberation time.
        sources: The sources.
        has_scattering: Whether the device's case adds echoes.
        noise_kind: The type of background noise.
        snr_db: None for no noise.
        noise_rng: Generates the noise.
        channel_errors: A complex gain per microphone, shape (microphones, 1), or None.
        hum: Relative to the noise level, shape (samples,), or None.
    """

    recipe: Recipe
    frame_count: int
    array: Array
    physical_array: Array
    array_trajectory: Trajectory
    room: Room
    rt60_s: float
    sources: list[SourceSpec]
    has_scattering: bool
    noise_kind: NoiseKind
    snr_db: float | None
    noise_rng: np.random.Generator
    channel_errors: ComplexArray | None
    hum: FloatArray | None


def list_noise_kinds(recipe: Recipe, sounds: Corpus | None) -> list[NoiseKind]:
    """Return the noise kinds of `recipe` that are available; recorded noise needs `sounds`."""
    return [kind for kind in recipe.noise.kinds if kind != "recorded" or sounds]


def sample_scene(
    recipe: Recipe,
    split: str,
    array: Array | None,
    speech: Corpus | None,
    sounds: Corpus | None,
    rng: np.random.Generator,
) -> SceneSpec:
    """Sample one scene.

    Args:
        recipe: The distributions.
        split: Selects the test rooms if it is "test".
        array: The array, or None to sample one.
        speech: The talkers, or None for the synthetic voice.
        sounds: Non-speech recordings, if available.
        rng: The scene's random generator.
    """
    # Independent streams, so that changing the SNR or a fault leaves the rest of the scene unchanged.
    array_rng, geometry_rng, fault_rng, source_rng, noise_rng, variant_rng = rng.spawn(6)
    recipe = recipe.to_clean_variant() if variant_rng.random() < recipe.clean else recipe
    frame_count = round(recipe.seconds * FRAMES_PER_SECOND)
    sample_count = frame_count * FRAME_SAMPLES
    array = array or sample_array(recipe.array.microphones, recipe.array.aperture_m, array_rng)
    geometry = sample_geometry(
        recipe, split, array, (LEAD_SAMPLES + sample_count) / SAMPLE_RATE, geometry_rng
    )
    physical_array = faults.perturb_array(array, recipe.faults, fault_rng)
    room = faults.perturb_room(geometry.room, recipe.faults, fault_rng)
    noise_kinds = list_noise_kinds(recipe, sounds)
    noise_kind = noise_kinds[noise_rng.integers(len(noise_kinds))]
    snr_db = noise_rng.uniform(*recipe.noise.snr_db) if recipe.noise.snr_db[1] < np.inf else None
    channel_errors = None
    if recipe.faults.gain_db or recipe.faults.phase_deg:
        channel_errors = faults.sample_channel_errors(array.microphone_count, recipe.faults, fault_rng)
    has_hum = snr_db is not None and fault_rng.random() < recipe.faults.hum
    return SceneSpec(
        recipe=recipe,
        frame_count=frame_count,
        array=array,
        physical_array=physical_array,
        array_trajectory=geometry.array_trajectory,
        room=room,
        rt60_s=geometry.rt60_s,
        sources=_sample_sources(recipe, geometry.sources, frame_count, speech, sounds, source_rng),
        has_scattering=variant_rng.random() < recipe.faults.scatter,
        noise_kind=noise_kind,
        snr_db=snr_db,
        noise_rng=noise_rng,
        channel_errors=channel_errors,
        hum=faults.sample_hum(sample_count, fault_rng) if has_hum else None,
    )


def _sample_sources(
    recipe: Recipe,
    trajectories: list[Trajectory],
    frame_count: int,
    speech: Corpus | None,
    sounds: Corpus | None,
    rng: np.random.Generator,
) -> list[SourceSpec]:
    speakers = np.resize(rng.permutation(len(speech.speakers) if speech else 1), len(trajectories))
    sources = []
    for trajectory, speaker, source_rng in zip(trajectories, speakers, rng.spawn(len(trajectories))):
        takes_turns = source_rng.random() < recipe.sources.taking_turns
        type_quantile = source_rng.random()
        sampler: SignalSampler = partial(speech.sample_clip, int(speaker)) if speech else synthesize_voice
        voice_sampler = sampler
        if type_quantile < recipe.sources.other_sounds and sounds:
            sampler = partial(sounds.sample_clip, int(source_rng.integers(len(sounds.speakers))))
        elif type_quantile >= 1 - recipe.sources.synthetic_sounds:
            sampler = synthesize_sound
        signal, active = sample_signal(sampler, frame_count, LEAD_FRAMES, takes_turns, source_rng)
        level_db = source_rng.uniform(*recipe.sources.level_db)
        acoustics = Acoustics(recipe.room.exact, directivity=source_rng.uniform(*recipe.faults.directivity))
        sources.append(
            SourceSpec(
                trajectory=trajectory,
                signal=signal,
                active=active,
                is_speech=sampler is voice_sampler,
                level_db=level_db,
                acoustics=acoustics,
                rng=source_rng,
            )
        )
    return sources
