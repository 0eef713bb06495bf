"""The compiled kernels, against NumPy's linear algebra."""

import numpy as np
from scipy import signal

from auricle.separation import kernels
from auricle.separation.dereverberation import PAST_STEPS, remove_reverberation
from auricle.separation.pooling import ChunkPooling
from auricle.separation.tiles import compute_power, from_real_tiles, from_tiles, to_real_tiles, to_tiles

RNG = np.random.default_rng(0)
SPECTRA = RNG.normal(size=(40, 3, 64)).view(complex)  # (steps, microphones, bins)
WEIGHTS = RNG.random((40, 2, 32))
COVARIANCES = np.einsum("tkf,tmf,tnf->kfmn", WEIGHTS, SPECTRA, SPECTRA.conj())
SUMS = kernels.sum_outer_products(to_tiles(SPECTRA), to_real_tiles(WEIGHTS), 1)


def test_solutions_and_filters_match_lapack():
    solutions = kernels.solve(SUMS[:, :, 0], SUMS[:, :, 1])
    expected = np.linalg.solve(*COVARIANCES)
    np.testing.assert_allclose(from_tiles(solutions)[0].transpose(2, 0, 1), expected, atol=1e-3)
    outputs = from_tiles(kernels.apply_filters(to_tiles(SPECTRA), solutions))
    np.testing.assert_allclose(outputs, np.einsum("fmn,tmf->tnf", expected.conj(), SPECTRA), atol=5e-3)


def test_posteriors_match_the_density():
    priors = np.broadcast_to([0.3, 0.7], (2, 40, 2))
    actual = from_real_tiles(kernels.compute_posteriors(to_tiles(SPECTRA), SUMS, priors)[0])
    forms = np.einsum("tmf,kfmn,tnf->tkf", SPECTRA.conj(), np.linalg.inv(COVARIANCES), SPECTRA).real
    densities = np.array([[0.3], [0.7]]) / np.linalg.det(COVARIANCES).real / forms**3
    np.testing.assert_allclose(actual, densities / densities.sum(axis=1, keepdims=True), atol=1e-3)


def test_dereverberation_removes_a_predictable_tail():
    dry = RNG.normal(size=(600, 2, 32)).view(complex) * RNG.random((600, 1, 1)) ** 3
    wet = to_tiles(signal.lfilter([1], [1, 0, -0.5, 0.3j], dry, axis=0))
    mean_power = compute_power(wet).mean(axis=1, keepdims=True)
    result = from_tiles(remove_reverberation(wet, mean_power, ChunkPooling(1, 1), 2))
    assert np.linalg.norm(result - dry[PAST_STEPS:]) < 0.1 * np.linalg.norm(dry)
