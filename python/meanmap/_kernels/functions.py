"""Kernels that users give as functions."""

import functools
import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from meanmap._native.records import FunctionSpec, KernelSpec
from meanmap._table import Table, to_array, to_finite_floats
from meanmap._table.alignment import find_column_order
from meanmap._table.table import find_feature_names
from meanmap._types import Array, ColumnNames, Floats, KernelFunction, Rows
from meanmap.kernels import RBF, Kernel, Laplacian, Linear, Polynomial

#: Loose enough for a function that computes in float32.
_PROBE_TOLERANCE = 1e-4


def find_native_equivalent(function: KernelFunction, feature_count: int) -> Kernel | None:
    """Return the kernel that equals one of scikit-learn's functions, if this is one."""
    # If that module is not loaded, the function cannot have come from it.
    pairwise = sys.modules.get("sklearn.metrics.pairwise")
    keywords: dict[str, Any] = {}
    while type(function) is functools.partial and not function.args:
        keywords = function.keywords | keywords
        function = function.func
    if pairwise is None:
        return None
    if function is pairwise.linear_kernel:
        return Linear() if keywords.keys() <= {"dense_output"} else None
    gamma = keywords.pop("gamma", None)
    try:
        gamma = 1 / feature_count if gamma is None else gamma
        if function is pairwise.rbf_kernel and not keywords:
            return RBF(math.sqrt(0.5 / gamma))
        if function is pairwise.laplacian_kernel and not keywords:
            return Laplacian(1 / gamma)
        if function is pairwise.polynomial_kernel:
            return Polynomial(gamma=gamma, **keywords)
    except TypeError, ValueError, ZeroDivisionError:
        pass  # Parameters that our kernels do not take are left to the function itself.
    return None


@dataclass(frozen=True)
class FunctionKernel(Kernel):
    """A function of two blocks of rows, with its results checked."""

    function: KernelFunction
    name: str

    def evaluate(self, a: Floats, b: Floats) -> Floats:
        block = to_array(self.function(a, b), f"the result of {self.name}")
        if block.shape != (len(a), len(b)):
            raise ValueError(
                f"{self.name} returned shape {block.shape} for blocks of {len(a)} and {len(b)} "
                f"rows; it must return their Gram matrix, of shape {(len(a), len(b))}"
            )
        table = Table.from_array(block, f"a block that {self.name} returned")
        return np.asarray(to_finite_floats(table), np.float64)

    def _check_order_invariance(self, tables: Sequence[Table], aligned: Sequence[Table]) -> None:
        names = find_feature_names(aligned) or ()
        probe: Array = np.concatenate(
            [to_finite_floats(table.take(slice(8))) for table in aligned[:4]], dtype=np.float64
        )
        expected = self.evaluate(probe.copy(), probe.copy())
        for order in {table.feature_names or names for table in tables} - {names}:
            reordered = probe[:, find_column_order(names, "", order, "")]
            actual = self.evaluate(reordered.copy(), reordered.copy())
            if np.abs(expected - actual).max() > _PROBE_TOLERANCE * np.abs(expected).max():
                raise ValueError(
                    f"{self.name} treats columns by their position, but the frames have theirs in "
                    "different orders; put the columns in the order that it expects"
                )

    def _fit(self, features: Sequence[Rows]) -> Self:
        """Check that the function is symmetric, and that it can be evaluated tile by tile."""
        subsample = np.concatenate(
            [sample[:: -(-len(sample) // 24)] for sample in features[:8]], dtype=np.float64
        )
        probe = np.unique(subsample, axis=0)
        gram = self.evaluate(probe.copy(), probe.copy())
        tolerance = _PROBE_TOLERANCE * np.abs(gram).max()
        count = len(probe)
        # Adjacent sorted rows have a smaller median distance than all rows, and the ends a larger.
        for indices in (np.arange(min(count, 2 + count // 4)), np.array([0, count - 1])):
            block = self.evaluate(probe[indices], probe[indices])
            if np.abs(block - gram[np.ix_(indices, indices)]).max() > tolerance:
                raise ValueError(
                    f"{self.name} gives a pair of rows different values depending on the other "
                    "rows in the call, as a function that picks its own bandwidth does; fix its "
                    "bandwidth with functools.partial, or use meanmap.RBF()"
                )
        if np.abs(gram - gram.T).max() > tolerance:
            raise ValueError(f"{self.name} is not symmetric; a kernel needs k(x, y) = k(y, x)")
        return self

    def _make_spec(self, feature_count: int, feature_names: ColumnNames) -> KernelSpec:
        return FunctionSpec(self.evaluate)
