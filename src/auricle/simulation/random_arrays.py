"""Random array geometries."""

import numpy as np

from auricle.arraytypes import FloatArray
from auricle.dsp.linalg import normalize
from auricle.geometry.array import Array, compute_pairwise_distances
from auricle.geometry.directions import build_fibonacci_sphere, build_rotation_matrix, from_angles
from auricle.geometry.steering import AmbisonicSteering

_KIND_WEIGHTS = {
    "pair": 0.32,  # The most difficult case.
    "line": 0.05,
    "ring": 0.32,
    "flat": 0.04,
    "cloud": 0.13,
    "sphere": 0.1,
    "ambisonics": 0.04,
}
_MIN_MICROPHONES = {"pair": 2, "line": 3, "ring": 3, "flat": 3, "cloud": 4, "sphere": 4, "ambisonics": 4}
_MAX_SPHERE_APERTURE_M = 0.2


def sample_array(
    microphone_range: tuple[int, int], aperture_m: tuple[float, float], rng: np.random.Generator
) -> Array:
    """Sample an array, favoring small counts and apertures as real devices do.

    Args:
        microphone_range: Minimum and maximum number of microphones.
        aperture_m: Minimum and maximum aperture.
        rng: The random generator.
    """
    min_count, max_count = microphone_range
    orders = [order for order in (1, 2, 3) if min_count <= (order + 1) ** 2 <= max_count]
    excluded = {
        "pair": min_count > 2,
        "ambisonics": not orders,
        "sphere": aperture_m[0] > _MAX_SPHERE_APERTURE_M,
    }
    weights = np.array(
        [
            fraction * (_MIN_MICROPHONES[kind] <= max_count and not excluded.get(kind))
            for kind, fraction in _KIND_WEIGHTS.items()
        ]
    )
    kind = str(rng.choice(list(_KIND_WEIGHTS), p=weights / weights.sum()))
    if kind == "ambisonics":
        return Array(AmbisonicSteering(int(rng.choice([orders[0], *orders]))), "random ambisonics")
    fraction = rng.beta(1, 1.3 if kind == "sphere" else 5)
    count = (
        2
        if kind == "pair"
        else int(_interpolate_log(max(min_count, _MIN_MICROPHONES[kind]), max_count + 0.999, fraction))
    )
    max_aperture = min(aperture_m[1], _MAX_SPHERE_APERTURE_M) if kind == "sphere" else aperture_m[1]
    aperture = _interpolate_log(aperture_m[0], max_aperture, rng.beta(1.6, 2.8))
    while True:
        shape = _sample_shape(kind, count, rng)
        spacings = compute_pairwise_distances(shape)
        scale = aperture / (2 if kind == "sphere" else spacings.max())
        if scale * spacings[np.triu_indices(count, 1)].min() > 0.002:
            break
        aperture *= 1.1  # The aperture is too small for this many microphones.
    positions = shape * scale if kind == "sphere" else (shape - shape.mean(axis=0)) * scale
    positions = positions[rng.permutation(count)] @ build_rotation_matrix(rng.uniform(0, 360)).T
    baffle = "rigid-sphere" if kind == "sphere" else "open"
    return Array.from_positions(positions.round(5), baffle=baffle, name=f"random {kind}")


def _interpolate_log(low: float, high: float, fraction: float) -> float:
    return float(low * (high / low) ** fraction)


def _sample_shape(kind: str, count: int, rng: np.random.Generator) -> FloatArray:
    jitter = rng.choice([0, 0.35]) * rng.uniform(-1, 1, (count, 3))
    if kind in ("pair", "line"):
        return (np.arange(count)[:, None] + jitter) * [1, 0, 0]
    if kind == "ring":
        center_count = int(count > 4 and rng.random() < 0.3)
        return np.pad(
            from_angles(np.arange(count - center_count) * 360 / (count - center_count)),
            ((0, center_count), (0, 0)),
        )
    if kind == "sphere":
        return normalize(build_fibonacci_sphere(count) + jitter / np.sqrt(count))
    axes = 2 if kind == "flat" else 3
    side = int(np.ceil((2 * count) ** (1 / axes)))
    cells = np.column_stack(np.unravel_index(rng.choice(side**axes, count, replace=False), (side,) * axes))
    points = np.pad(cells + rng.uniform(-0.3, 0.3, cells.shape), ((0, 0), (0, 3 - axes)))
    # Some flat arrays are vertical.
    return points @ build_rotation_matrix(0, 90 * (kind == "flat" and rng.random() < 0.2)).T
