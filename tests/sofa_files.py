"""A SOFA file for a tetrahedron whose microphones differ in gain and polarity."""

import h5py
import numpy as np
from waves import SPEED, TETRAHEDRON

from auricle.geometry.directions import to_angles


def write_sofa(path, directions, positions=TETRAHEDRON):
    """Write responses with a random bulk delay per direction, as in a real measurement."""
    delays = (
        48
        - directions @ TETRAHEDRON.T / SPEED * 48000
        + np.random.default_rng(0).uniform(-8, 8, (len(directions), 1))
    )
    with h5py.File(path, "w") as file:
        file["Data.IR"] = np.sinc(np.arange(96) - delays[..., None]) * np.array([1, 0.7, -1, 1.2])[:, None]
        file["Data.SamplingRate"] = [48000.0]
        file["SourcePosition"] = np.column_stack([*to_angles(directions), np.full(len(directions), 2.0)])
        file["SourcePosition"].attrs["Type"] = np.bytes_("spherical")
        file["ReceiverPosition"] = positions[..., None]
