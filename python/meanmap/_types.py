"""Type aliases shared across the package."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Array = NDArray[Any]
type Floats = NDArray[np.float64]
type Indices = NDArray[np.intp]
#: A 2-D float32 or float64 array, as the native module reads it. Only ordinal encodings have NaN.
type Rows = NDArray[np.floating[Any]]
type ColumnNames = tuple[Hashable, ...] | None
#: A kernel object, or any function that maps two blocks of rows to their Gram matrix.
type KernelFunction = Callable[..., ArrayLike]
#: Any argument of numpy.random.default_rng.
type Seed = Any
