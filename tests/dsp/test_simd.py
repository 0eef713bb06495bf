import numpy as np
from numba import njit

from auricle.dsp import simd


@njit
def apply_operations(values, output):
    for start in range(0, len(values), simd.LANE_COUNT):
        vector = simd.load(values, (start,))
        simd.store(output, (0, start), simd.exp(vector))
        simd.store(
            output, (1, start), (1 - simd.sqrt(simd.maximum(vector, 0))) / 2 + simd.is_greater(vector, 3)
        )
        simd.store(output, (2, start), simd.broadcast(simd.reduce_sum(vector) * simd.reduce_max(vector)))


def test_operations_match_numpy():
    values = np.linspace(-60, 80, 4096, dtype=np.float32)
    output = simd.allocate(3, len(values))
    apply_operations(values, output)
    vectors = values.reshape(-1, simd.LANE_COUNT)
    assert output.ctypes.data % 64 == 0
    np.testing.assert_allclose(output[0], np.exp(values), rtol=1e-5)
    np.testing.assert_allclose(output[1], (1 - np.sqrt(values.clip(0))) / 2 + (values > 3), atol=1e-6)
    np.testing.assert_allclose(
        output[2, :: simd.LANE_COUNT], vectors.sum(axis=1) * vectors.max(axis=1), rtol=1e-5
    )
