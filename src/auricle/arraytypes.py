"""NumPy array aliases for annotations. Docstrings state the shapes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.floating[Any]]
ComplexArray = NDArray[np.complexfloating[Any, Any]]
IntArray = NDArray[np.integer[Any]]
BoolArray = NDArray[np.bool]
SampleArray = NDArray[np.floating[Any] | np.integer[Any]]  # Audio as callers provide it.
