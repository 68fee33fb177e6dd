"""Permutation tests, for independent rows, series and groups."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from meanmap._kernels.inputs import prepare_tabular_inputs
from meanmap._native.progress import track_progress
from meanmap._table import Table, read_paired, read_table, read_tables
from meanmap._table.chunks import LocalTable
from meanmap._testing.config import TestConfig, choose_resample_count
from meanmap._testing.groups import extract_groups, extract_paired_groups
from meanmap._testing.independence import run_independence_test
from meanmap._testing.multiple_testing import adjust_benjamini_hochberg
from meanmap._testing.two_sample import run_two_sample_tests
from meanmap._types import KernelFunction, Seed
from meanmap._validation import check_sequence
from meanmap.results import BatchTestResult, HSICTestResult, MMDTestResult

type Dependence = Literal["auto", "none", "serial"]
type Kernels = KernelFunction | Sequence[KernelFunction] | None


def mmd_test(
    X: ArrayLike,
    Y: ArrayLike,
    kernel_fn: Kernels = None,
    *,
    n_resamples: int = 999,
    rng: Seed = None,
    dependence: Dependence = "auto",
    groups: Any = None,
    exact: bool | None = None,
    columns: Sequence[Hashable] | None = None,
) -> MMDTestResult:
    """Test whether two samples come from the same distribution.

    Parameters
    ----------
    X, Y : array_like or DataFrame, shapes (m, d) and (n, d)
        Observations in rows, at least two each. By default they may hold text, times and
        missing values.
    kernel_fn : kernel, callable or list of them, optional
        With one kernel, the statistic is the unbiased MMD². With a list, all share the resamples,
        each one's values are standardized, and the statistic is their maximum. The default tries
        `Tabular` at several bandwidths, a kernel on whitened ranks, and each column by itself.
    n_resamples : int
        The smallest possible p-value is 1 / (1 + n_resamples).
    rng : seed or numpy.random.Generator, optional
    dependence : {"auto", "none", "serial"}
        Whether the rows are independent, or a series that must be resampled in blocks. By default
        their order decides.
    groups : pair of array_like, or a column's name, optional
        A label for each row of each sample, or one array for the rows of both. A group is permuted
        as a unit, and one that is in both samples swaps its two parts.
    exact : bool, optional
        Whether to use all pairs of rows, or to take time linear in the rows. By default all pairs
        up to 32,768 pooled rows, or 500,000 if a kernel is given.
    columns : sequence, optional
        The columns to compare. By default all but identifier and timestamp columns.

    Examples
    --------
    >>> meanmap.mmd_test(range(20), range(100, 120), n_resamples=99, rng=0).pvalue
    0.01
    """
    config = TestConfig.from_arguments(n_resamples, rng, dependence, groups, exact)
    tables = [read_table(X, "X", 2), read_table(Y, "Y", 2)]
    ((_, result),) = _run_tests(config, tables, kernel_fn, groups, columns, share_reference=False)
    return result


def mmd_test_batches(
    reference: ArrayLike,
    batches: Iterable[ArrayLike],
    kernel_fn: Kernels = None,
    *,
    n_resamples: int | None = None,
    rng: Seed = None,
    dependence: Dependence = "auto",
    groups: Any = None,
    exact: bool | None = None,
    columns: Sequence[Hashable] | None = None,
) -> list[BatchTestResult]:
    """Test each of many batches against one reference, sharing the work on the reference.

    No batch affects another's result, apart from `adjusted_pvalue` and the default `n_resamples`.

    Parameters
    ----------
    reference : array_like or DataFrame, shape (n, d)
    batches : sequence of array_like or DataFrame
        Samples of any sizes, with the reference's columns.
    kernel_fn : kernel, callable or list of them, optional
        As for `mmd_test`. For batches under a tenth of a reference of 480 rows or more, without
        `groups`, scales and bandwidths come from reference rows that are never permuted.
    n_resamples : int, optional
        By default 40 × batches − 1, kept between 999 and 19,999, so that a single drifted batch
        can survive the adjustment.
    groups : sequence of array_like, or a column's name, optional
        The labels of the reference's rows, and then those of each batch.
    rng, dependence, exact, columns
        As for `mmd_test`.

    Returns
    -------
    list of BatchTestResult
        One per batch, in order.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> batches = [rng.normal(shift, size=(50, 2)) for shift in (0, 0, 1)]
    >>> results = meanmap.mmd_test_batches(rng.normal(size=(500, 2)), batches, rng=0)
    >>> [result.adjusted_pvalue < 0.05 for result in results]
    [False, False, True]
    """
    samples = check_sequence(batches, "batches", "sample")
    if n_resamples is None:
        n_resamples = choose_resample_count(len(samples))
    config = TestConfig.from_arguments(n_resamples, rng, dependence, groups, exact)
    config.check_resample_memory(8 * len(samples))
    tables = read_tables({"reference": reference} | samples, 2)
    tests = _run_tests(config, tables, kernel_fn, groups, columns, share_reference=True)
    results = dict(track_progress(tests, len(samples), "MMD tests"))
    adjusted = adjust_benjamini_hochberg(np.array([results[k].pvalue for k in sorted(results)]))
    return [
        BatchTestResult(**vars(results[k]), adjusted_pvalue=pvalue)
        for k, pvalue in enumerate(adjusted.tolist())
    ]


def _run_tests(
    config: TestConfig,
    tables: Sequence[Table],
    kernel_fn: Kernels,
    groups: Any,
    columns: Any,
    *,
    share_reference: bool,
) -> Iterator[tuple[int, MMDTestResult]]:
    tables, labels = extract_groups(tables, groups, [table.row_count for table in tables])
    config, tables = config.bind_kernels(tables, kernel_fn, columns)
    reference, *batches = map(LocalTable, tables)
    return run_two_sample_tests(config, reference, batches, labels, share_reference=share_reference)


def hsic_test(
    X: ArrayLike,
    Y: ArrayLike,
    kernel_x: KernelFunction | None = None,
    kernel_y: KernelFunction | None = None,
    *,
    n_resamples: int = 999,
    rng: Seed = None,
    dependence: Dependence = "auto",
    groups: Any = None,
    exact: bool | None = None,
) -> HSICTestResult:
    """Test whether paired samples are independent, by the unbiased HSIC.

    Parameters
    ----------
    X, Y : array_like or DataFrame, shapes (n, d) and (n, e)
        Row i of X goes with row i of Y. At least four pairs.
    kernel_x, kernel_y : kernel or callable, optional
        By default `Tabular`, which for plain numbers is `RBF` on columns divided by their robust
        scale.
    dependence : {"auto", "none", "serial"}
        As for `mmd_test`. Blocks are needed only if both variables depend on the order.
    groups : array_like, or the name of a column of X or Y, optional
        A label for each pair. Groups of similar sizes exchange their Y, row by row, so each is cut
        to the length of the shortest among those.
    n_resamples, rng, exact
        As for `mmd_test`. The higher limit on all pairs needs both kernels to be given.

    Examples
    --------
    >>> x = np.linspace(-1, 1, 50)
    >>> meanmap.hsic_test(x, x**2, rng=0).pvalue
    0.001
    """
    config = TestConfig.from_arguments(n_resamples, rng, dependence, groups, exact)
    x_table, y_table, codes = extract_paired_groups(*read_paired(X, Y, 4), groups)
    x = prepare_tabular_inputs(kernel_x, x_table, "kernel_x")
    y = prepare_tabular_inputs(kernel_y, y_table, "kernel_y")
    if kernel_x is not None and kernel_y is not None:
        config = config._replace(kernels=[x.kernel, y.kernel])
    return run_independence_test(config, x, y, codes)
