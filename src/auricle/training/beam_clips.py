"""Training clips for the separator's mask network."""

from dataclasses import asdict

import numpy as np
from scipy.ndimage import gaussian_filter1d

from auricle.dsp.linalg import normalize
from auricle.dsp.stft import Stft
from auricle.dsp.timebase import FRAME_SAMPLES, FRAMES_PER_SECOND, SAMPLE_RATE, frame_to_time
from auricle.errors import InputError
from auricle.features.beams import BIN_COUNT
from auricle.separation.chunks import Chunk
from auricle.separation.microphones import OVERLAP, MicrophoneSet
from auricle.separation.paths import SourcePath
from auricle.separation.tiles import from_real_tiles
from auricle.simulation.scene import Scene, Scenes
from auricle.training.clips import Clip

_DIRECTION_ERROR = np.radians(3)  # Per axis, as a tracker's.
_ERROR_SMOOTHING_FRAMES = 5
_STATIC_SHARE = 0.6  # Of the scenes without motion, which are treated as with `static=True`.


class BeamClips:
    """Simulated scenes as the mask network sees them. A clip holds its sources one after another.

    The features have the source's reference as a further channel. The targets are unused.

    Args:
        scenes: A generator that renders references.
    """

    def __init__(self, scenes: Scenes) -> None:
        sources = scenes.recipe.sources
        if sources.count[0] < 1 or sources.absent:
            raise InputError(
                "separator needs a source in each scene; raise sources.count, and set sources.absent to 0"
            )
        self._scenes = scenes
        self.frames: float = scenes.recipe.seconds * FRAMES_PER_SECOND * sum(sources.count) / 2
        self.identity: object = asdict(scenes.recipe)
        self.array_description: str | None = None

    def __len__(self) -> int:
        return len(self._scenes)

    def __getitem__(self, index: int) -> Clip:
        scene = self._scenes[index]
        assert scene.references is not None
        microphones = MicrophoneSet(scene.array, SAMPLE_RATE)
        audio = np.zeros((len(scene.audio), scene.array.required_channel_count), np.float32)
        audio[:, scene.array.channel_indices] = scene.audio * scene.array.signs
        spectra = microphones.push(audio)
        chunk = Chunk(microphones, spectra, 0, _sample_paths(scene, np.random.default_rng(index)))
        analysis, _, pooling = next(chunk.analyze_slabs())
        features = from_real_tiles(
            analysis.assemble_features(*analysis.compute_beams(analysis.masks, pooling, "masks"))
        )
        stft = Stft(OVERLAP * microphones.hop, microphones.hop, len(chunk.gaps_s))
        references = stft.push(scene.references[list(chunk.gaps_s)])[..., :BIN_COUNT] / analysis.level
        channels = [
            features[: len(spectra)].transpose(1, 0, 4, 2, 3),
            np.stack([references.real, references.imag], axis=-1)[..., None, :],
        ]
        steps = np.concatenate(np.concatenate(channels, axis=3)).astype(np.float16)
        targets = np.zeros((len(steps) * microphones.hop // FRAME_SAMPLES, 1, 3), np.float32)
        return Clip(steps, targets, {}, microphones.hop)


def _sample_paths(scene: Scene, rng: np.random.Generator) -> dict[int, SourcePath]:
    """Return the true paths with slowly varying errors, by source index."""
    is_static = not np.ptp(scene.offsets_m, axis=1).any() and rng.random() < _STATIC_SHARE
    errors = gaussian_filter1d(rng.normal(size=scene.offsets_m.shape), _ERROR_SMOOTHING_FRAMES, axis=1)
    directions = normalize(scene.offsets_m) + rng.uniform(0, 2) * _DIRECTION_ERROR * errors / errors.std()
    paths = {}
    for index, is_active in enumerate(scene.active):
        frames = np.flatnonzero(is_active) if is_active.any() and not is_static else np.zeros(1, int)
        time_s = np.array([np.nan]) if is_static else frame_to_time(frames)
        paths[index] = SourcePath(time_s, np.pad(directions[index, frames], ((0, 0), (0, 1))))
    return paths
