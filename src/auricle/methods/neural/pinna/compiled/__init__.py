"""Pinna's inference in fused Numba kernels. Tests hold it equal to `auricle.nn.models.pinna`."""
