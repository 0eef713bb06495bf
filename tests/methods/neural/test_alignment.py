import numpy as np
import pytest
from waves import to_unit_vector

from auricle.features.harmonic import HarmonicExtractor, rotate_features
from auricle.geometry.harmonics import compute_n3d
from auricle.methods.neural.alignment import SourceAligner


def make_plane_wave_features(*directions):
    """Return features with one plane wave, or silence, per step."""
    waves = [
        compute_n3d(3, direction[None])[:, 0] if direction.any() else np.zeros(16) for direction in directions
    ]
    return (np.array(waves)[:, None, :, None] * [1, 0]).astype("f")


class FakeNetwork:
    """Reads each step's direction from the first-order harmonics, and records its outputs."""

    def __init__(self):
        self.outputs = []

    def __call__(self, features):
        self.outputs.append(features[:, 0, [3, 1, 2], 0] / 3**0.5)
        return self.outputs[-1][None]


def test_two_sources_alternate_and_output_is_in_the_world_frame():
    sources = to_unit_vector([30, -100], [10, 50])
    network = FakeNetwork()
    aligner = SourceAligner(network, rotate_features)
    for _ in range(3):
        assert aligner.infer(make_plane_wave_features(*sources))[0] == pytest.approx(sources, abs=1e-5)
    assert [np.flatnonzero(output[:, 0] > 0.999).tolist() for output in network.outputs] == [
        [],
        [0],
        [1],
        [0],
    ]


def test_silence_needs_one_inference_and_an_onset_two():
    aligner = SourceAligner(network := FakeNetwork(), rotate_features)
    for source, inference_count in (
        (np.zeros(3), 1),
        (to_unit_vector(70), 3),
        (np.zeros(3), 4),
        (to_unit_vector(-20), 6),
    ):
        aligner.infer(make_plane_wave_features(source))
        assert len(network.outputs) == inference_count


def test_augmentation_aligns_the_configured_fraction_of_crops():
    rng = np.random.default_rng(0)
    targets = np.array([[to_unit_vector(120, -30), np.zeros(3)]])
    augmented = [
        HarmonicExtractor(focus_share=0.7).augment_rotation(
            make_plane_wave_features(*targets[0]), targets, rng
        )
        for _ in range(200)
    ]
    assert np.mean([rotated[0, 0, 0] > np.cos(np.radians(30)) for _, rotated in augmented]) == pytest.approx(
        0.72, abs=0.1
    )
    assert FakeNetwork()(augmented[0][0]) == pytest.approx(augmented[0][1], abs=1e-5)
