import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from waves import to_unit_vector

from auricle.training.history import History, ValidationRecord
from auricle.training.losses import (
    build_heat_map,
    compute_centroid_loss,
    compute_pit_loss,
    compute_worst_errors_deg,
)
from auricle.training.optimizers import orthogonalize
from auricle.training.schedule import TrainingConfig


def make_targets(*rows):
    return torch.tensor(
        np.array(
            [
                [
                    [np.zeros(3) if azimuth is None else to_unit_vector(azimuth) for azimuth in row]
                    for row in rows
                ]
            ]
        )
    )


@given(tracks=st.integers(1, 4), seed=st.integers(0, 999))
def test_pit_loss_matches_the_hungarian_algorithm(tracks, seed):
    vectors, targets = np.random.default_rng(seed).normal(size=(2, 1, 5, tracks, 3))
    costs = ((vectors[0, :, :, None] - targets[0, :, None]) ** 2).sum(-1)
    expected = np.mean([matrix[linear_sum_assignment(matrix)].sum() for matrix in costs])
    assert compute_pit_loss(torch.tensor(vectors), torch.tensor(targets)).item() == pytest.approx(expected)


def test_angular_term_penalizes_the_mean_of_two_modes():
    targets = make_targets([60], [80])
    hit = make_targets([60], [60])
    between = make_targets([70], [70])
    assert compute_pit_loss(between, targets) < compute_pit_loss(hit, targets)
    assert compute_pit_loss(between, targets, 0.1) > compute_pit_loss(hit, targets, 0.1)


@pytest.mark.parametrize(("offset_deg", "mass"), [(0, 1), (1.5, 1), (3, 0.5), (60, 0)])
def test_centroid_loss_resolves_errors_below_the_mesh_step(offset_deg, mass):
    angles = np.arange(0, 180, 3)
    log_counts = torch.tensor(-0.5 * ((angles - 70.4 - offset_deg) / 2) ** 2).log_softmax(0) + np.log(
        mass or 1
    )
    loss = compute_centroid_loss(
        log_counts[None, None],
        make_targets([70.4, None]),
        torch.tensor(to_unit_vector(angles)),
        np.radians(12),
    )
    assert loss.item() == pytest.approx(mass * np.log1p((offset_deg / 1.5) ** 2), abs=0.01)


def test_errors_ignore_inactive_sources():
    errors = compute_worst_errors_deg(
        make_targets([33, 100], [10, 50], [1, 2]), make_targets([93, 30], [None, 12], [None, None])
    )
    assert errors.tolist() == pytest.approx([7, 2])


def test_heat_map_peaks_at_each_source():
    heat = build_heat_map(
        make_targets([30, 120], [None, None]), torch.tensor(to_unit_vector(np.arange(0, 181, 3))), 0.09
    )[0]
    assert (3 * torch.nonzero(heat[0] > 0.99)[:, 0]).tolist() == [30, 120]
    assert not heat[1].any()


@pytest.mark.parametrize("shape", [(20, 60), (60, 20)])
def test_orthogonalization_keeps_singular_vectors_and_equalizes_values(shape):
    sizes = torch.tensor([0.001, 1000])[:, None, None]
    matrices = sizes * torch.randn(2, *shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    for product in left.mT @ orthogonalize(matrices) @ right.mT:
        torch.testing.assert_close(product, torch.eye(20), atol=0.35, rtol=0)


def test_plateau_schedule_matches_pytorch():
    optimizer = torch.optim.SGD([torch.zeros(1)], 1.0)
    history = History()
    scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.8, patience=2, threshold=0)
    for loss in np.random.default_rng(0).random(30) + np.linspace(1, 0, 30):
        scheduler.step(loss)
        history.points.append(ValidationRecord(0, 0, 0, 0, loss, 0, 0, 0))
        assert history.compute_rate_factor(TrainingConfig(decay="plateau")) == pytest.approx(
            optimizer.param_groups[0]["lr"]
        )
    assert history.compute_rate_factor(TrainingConfig(decay="plateau")) < 0.7
