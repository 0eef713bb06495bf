"""Numba compilation that also works on a read-only installation."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba import njit

# For kernels that only write to their arguments. Without reference counting they compile and run faster.
IN_PLACE: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"contract", "reassoc", "arcp", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,
}


def compile_kernel[Kernel: Callable[..., Any]](
    signature: str | None = None, **options: Any
) -> Callable[[Kernel], Kernel]:
    """Return `numba.njit(**options)`, with the disk cache enabled if any cache directory is writable.

    Args:
        signature: If given, the kernel is compiled at once and for these types only.
        **options: Numba's options.
    """

    def decorate(function: Kernel) -> Kernel:
        kernel: Any = njit(**options)(function)
        with suppress(RuntimeError):  # Numba found no writable cache directory.
            kernel.enable_caching()
        if signature:
            kernel.compile(signature)
            kernel.disable_compile()
        return kernel

    return decorate
