"""MMD on Dask arrays, for data that exceed one machine. Needs the ``dask`` extra.

Each function takes the arguments of the local function of the same name, with samples as Dask
arrays or DataFrames of any chunking, and computes on Dask's current scheduler. With a given kernel
and ``rng``, the results equal the local ones to rounding. A missing bandwidth comes from at most
8,192 rows.
"""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from meanmap._extras import needs_extra
from meanmap._testing.config import TestConfig
from meanmap._types import Floats, KernelFunction, Seed
from meanmap.distances import check_matrix_samples
from meanmap.hypothesis_tests import Dependence, Kernels
from meanmap.results import MMDTestResult

with needs_extra("dask", "meanmap.distributed"):
    from meanmap.distributed._distances import compute_mmd_matrix
    from meanmap.distributed._two_sample import run_two_sample_test

__all__ = ["maximum_mean_discrepancy", "mmd_matrix", "mmd_test"]


def maximum_mean_discrepancy(
    X: Any,
    Y: Any,
    kernel_fn: KernelFunction | None = None,
    biased: bool = False,
    squared: bool = False,
) -> float:
    """Return `meanmap.maximum_mean_discrepancy` of two Dask arrays.

    Examples
    --------
    >>> import dask.array as da
    >>> X, Y = da.arange(2, chunks=1), da.arange(2, 4, chunks=1)
    >>> round(meanmap.distributed.maximum_mean_discrepancy(X, Y, meanmap.RBF(1), squared=True), 4)
    0.7689
    """
    return float(compute_mmd_matrix({"X": X, "Y": Y}, 1, kernel_fn, biased, squared)[0, 0])


def mmd_matrix(
    samples: Iterable[Any],
    others: Iterable[Any] | None = None,
    kernel_fn: KernelFunction | None = None,
    biased: bool = False,
    squared: bool = False,
) -> Floats:
    """Return `meanmap.mmd_matrix` of sequences of Dask arrays. Small samples share tasks."""
    return compute_mmd_matrix(*check_matrix_samples(samples, others), kernel_fn, biased, squared)


def mmd_test(
    X: Any,
    Y: Any,
    kernel_fn: Kernels = None,
    *,
    n_resamples: int = 999,
    rng: Seed = None,
    dependence: Dependence = "auto",
    groups: Any = None,
    exact: bool | None = None,
    columns: Sequence[Hashable] | None = None,
) -> MMDTestResult:
    """Return `meanmap.mmd_test` of two Dask arrays or DataFrames.

    Each partition assigns its rows to units from the seed, and returns only the unit sums. The
    labels of any `groups` are gathered on the client.
    """
    config = TestConfig.from_arguments(n_resamples, rng, dependence, groups, exact)
    return run_two_sample_test(config, X, Y, kernel_fn, groups, columns)
