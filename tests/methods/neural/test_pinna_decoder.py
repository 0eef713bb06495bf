"""Round trip from sources to a count map and back."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from waves import to_unit_vector

from auricle import load_array
from auricle.features.mesh import TARGET_WIDTH_STEPS, select_mesh
from auricle.methods.neural.pinna.decoder import extract_peaks
from auricle.training.batches import Batch
from auricle.training.clips import Clip
from auricle.training.losses import build_count_map, compute_poisson_loss

ARRAYS = "pair:0.08", "line:8:0.05", "circle:4:0.03", "circle:8:0.1", "ambix", "em32"
MESHES = [select_mesh(load_array(name)) for name in ARRAYS]


def build_map(mesh, *sources):
    targets = torch.tensor(np.array([[sources]]))
    width = torch.tensor(TARGET_WIDTH_STEPS * mesh.step)
    return build_count_map(targets.float(), torch.from_numpy(mesh.points), width)[0].numpy()


def compute_distances_deg(actual, true):
    return np.degrees(np.linalg.norm(actual - true, axis=-1))


@given(mesh=st.sampled_from(MESHES), azimuth=st.floats(10, 170), elevation=st.floats(15, 70))
def test_off_grid_source_is_recovered_without_residual(mesh, azimuth, elevation):
    true = to_unit_vector(azimuth, elevation * (mesh.kind != "line"))
    (directions,), (peak_mass,), *_ = extract_peaks(mesh, build_map(mesh, true), 2)
    assert compute_distances_deg(directions[0], true) < 0.15 * np.degrees(mesh.step) + 0.1
    assert peak_mass == pytest.approx([1, 0], abs=0.08)


@pytest.mark.parametrize("mesh", MESHES, ids=ARRAYS)
@pytest.mark.parametrize("separation_deg", [0, 30])
def test_two_sources_are_recovered_even_if_coincident(mesh, separation_deg):
    true = to_unit_vector([60, 60 + separation_deg], 20 * (mesh.kind != "line"))
    (directions,), (peak_mass,), *_ = extract_peaks(mesh, build_map(mesh, *true), 2)
    assert compute_distances_deg(directions[np.argsort(-directions[:, 0])], true).max() < 1.5
    assert peak_mass.min() > 0.8


def test_mass_equals_probability_and_empty_map_gives_unit_vectors():
    mesh = MESHES[-1]
    directions, peak_mass, *_ = extract_peaks(
        mesh, np.float32([[0.3], [0]]) * build_map(mesh, to_unit_vector(10, 10)), 1
    )
    assert peak_mass[:, 0] == pytest.approx([0.3, 0], abs=0.02)
    np.testing.assert_allclose(np.linalg.norm(directions, axis=2), 1, atol=1e-5)


def test_poisson_loss_is_minimal_at_the_expected_count():
    targets = torch.tensor([[[1.0]], [[0.0]], [[0.0]], [[0.0]]])
    counts = torch.linspace(0.05, 0.95, 19)
    losses = torch.stack([compute_poisson_loss(count.log().expand_as(targets), targets) for count in counts])
    assert counts[losses.argmin()] == pytest.approx(0.25)


def test_batch_carries_its_mesh():
    clips = [Clip(np.zeros((8, 1)), np.zeros((1, 1, 3)), {}, 200, mesh) for mesh in MESHES]
    assert [copy.deepcopy(Batch.from_clips([clip])).to("cpu").mesh for clip in clips] == MESHES
