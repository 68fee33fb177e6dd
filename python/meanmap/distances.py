"""Distances between distributions, in memory linear in the rows."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from meanmap._kernels.inputs import KernelInputs, check_kernel, prepare_inputs
from meanmap._native import core
from meanmap._native.system import MAX_PAIR_COUNT, check_memory, check_pair_count
from meanmap._table import (
    Table,
    read_paired,
    read_points,
    read_table,
    read_tables,
    to_finite_floats,
)
from meanmap._table.alignment import align_columns
from meanmap._types import Floats, KernelFunction, Rows, Seed
from meanmap._validation import check_boolean, check_integer, check_matrix_items, draw_seed
from meanmap.kernels import RBF, Kernel, Polynomial
from meanmap.tabular import Tabular

PAIR_LIMIT_REMEDY = (
    "use a random subset of the rows, or a test, which takes linear time at this size"
)
#: Equals `max_features` in cpp/kernels/expansion.cpp.
_MAX_EXPANSION_FEATURES = 6


def maximum_mean_discrepancy(
    X: ArrayLike,
    Y: ArrayLike,
    kernel_fn: KernelFunction | None = None,
    biased: bool = False,
    squared: bool = False,
) -> float:
    """Return the maximum mean discrepancy (MMD) between two samples.

    Its square is estimated as::

        unbiased   Σ_{i≠j} k(x,x') / m(m−1) + Σ_{i≠j} k(y,y') / n(n−1) − 2 Σ k(x,y) / mn
        biased     Σ k(x,x') / m²           + Σ k(y,y') / n²           − 2 Σ k(x,y) / mn

    Parameters
    ----------
    X, Y : array_like, shapes (m, d) and (n, d)
        Observations in rows. A 1-D sample is that many scalar observations.
    kernel_fn : kernel or callable, optional
        By default `RBF` at the median rule.
    biased : bool
        Whether to use the V-statistic, which is never negative, in place of the U-statistic.
    squared : bool
        Whether to return the estimate of MMD² itself, in place of √max(estimate, 0).

    Examples
    --------
    >>> round(meanmap.maximum_mean_discrepancy([0, 1], [2, 3], meanmap.RBF(1), squared=True), 4)
    0.7689
    """
    biased, squared = check_boolean(biased, "biased"), check_boolean(squared, "squared")
    min_rows = 1 if biased else 2
    tables = [read_table(X, "X", min_rows), read_table(Y, "Y", min_rows)]
    value: float = _compute_squared_mmds(kernel_fn, tables, 1, biased).item()
    return value if squared else float(max(value, 0.0) ** 0.5)


def mmd_matrix(
    samples: Iterable[ArrayLike],
    others: Iterable[ArrayLike] | None = None,
    kernel_fn: KernelFunction | None = None,
    biased: bool = False,
    squared: bool = False,
) -> Floats:
    """Return the MMD between all pairs of samples, under one kernel.

    Parameters
    ----------
    samples : sequence of array_like
        Samples of any sizes, with the same columns.
    others : sequence of array_like, optional
        Samples to compare `samples` with. Without them, the result is exactly symmetric, and its
        diagonal is zero by convention.
    kernel_fn, biased, squared
        As for `maximum_mean_discrepancy`. A missing bandwidth comes from all the rows.

    Returns
    -------
    ndarray, shape (len(samples), len(others))

    Examples
    --------
    >>> meanmap.mmd_matrix([[0, 1], [2, 3], [0, 1, 2]], kernel_fn=meanmap.RBF(1)).round(2)
    array([[0.  , 0.88, 0.  ],
           [0.88, 0.  , 0.47],
           [0.  , 0.47, 0.  ]])
    """
    biased, squared = check_boolean(biased, "biased"), check_boolean(squared, "squared")
    named, row_count = check_matrix_samples(samples, others)
    values = _compute_squared_mmds(
        kernel_fn, read_tables(named, 1 if biased else 2), row_count, biased
    )
    return values if squared else convert_to_distances(values)


def check_matrix_samples(
    samples: Iterable[ArrayLike], others: Iterable[ArrayLike] | None
) -> tuple[dict[str, ArrayLike], int]:
    """Return the samples of an MMD matrix by name, `others` last, and its row count."""
    named, row_count = check_matrix_items(samples, others, "samples", "sample")
    column_count = len(named) - row_count or row_count
    check_memory(
        8 * row_count * column_count,
        f"a {row_count:,} x {column_count:,} matrix",
        "compute it in parts with `others`",
    )
    return named, row_count


def convert_to_distances(squared_mmds: Floats) -> Floats:
    """Replace each estimate of MMD² by √max(estimate, 0), in place."""
    return np.sqrt(np.maximum(squared_mmds, 0, out=squared_mmds), out=squared_mmds)


def count_matrix_pairs(kernel: Kernel, sample_sizes: Sequence[int], row_count: int) -> float:
    """Return the number of kernel values in an MMD matrix. Its rows are the first samples."""
    return 0 if kernel.is_linear else core.count_pairs(sample_sizes, row_count, True)


def may_use_expansion(kernel: Kernel, feature_count: int) -> bool:
    """Return whether the linear-time Gaussian expansion can apply to input of this width."""
    # Tabular's preprocessor can drop columns, so the input does not bound its feature count.
    is_narrow = feature_count <= _MAX_EXPANSION_FEATURES or isinstance(kernel, Tabular)
    return kernel.is_gaussian and is_narrow


def _prepare_within_pair_limit(
    kernel: Kernel, tables: Sequence[Table], points: Sequence[Table], pair_count: float, remedy: str
) -> KernelInputs:
    """As `prepare_inputs`, but raise InputError if too many pairs must be evaluated in tiles."""
    if not may_use_expansion(kernel, tables[0].feature_count):
        check_pair_count(pair_count, remedy)  # before any pass over the rows
    inputs = prepare_inputs(kernel, tables, points)
    if pair_count > MAX_PAIR_COUNT:
        fraction = core.estimate_tiled_fraction(inputs.make_specs(), inputs.features, pair_count)
        check_pair_count(fraction * pair_count, remedy)
    return inputs


def _compute_squared_mmds(
    kernel_fn: KernelFunction | None, tables: Sequence[Table], row_count: int, biased: bool
) -> Floats:
    kernel = check_kernel(kernel_fn, tables[0].feature_count, "kernel_fn")
    pair_count = count_matrix_pairs(kernel, [table.row_count for table in tables], row_count)
    inputs = _prepare_within_pair_limit(kernel, tables, [], pair_count, PAIR_LIMIT_REMEDY)
    specs, features = inputs.make_specs(centered=True), inputs.features
    return core.compute_mmd_matrix(
        specs, features[:row_count], features[row_count:], biased, inputs.is_float32
    )


def witness_function(
    X: ArrayLike, Y: ArrayLike, t: ArrayLike, kernel_fn: KernelFunction | None = None
) -> Floats:
    """Return mean k(X, t) − mean k(Y, t), which shows where two samples differ.

    Parameters
    ----------
    X, Y : array_like, shapes (m, d) and (n, d)
    t : array_like, shape (q, d)
        The points at which to evaluate it. They do not affect the bandwidth.
    kernel_fn : kernel or callable, optional
        By default `RBF` at the median rule.

    Returns
    -------
    ndarray, shape (q,)
        Positive where X is the denser sample.

    Examples
    --------
    >>> meanmap.witness_function([0, 1], [2, 3], [0, 1.5, 3], meanmap.RBF(1)).round(2) + 0
    array([ 0.73,  0.  , -0.73])
    """
    return compute_witness(kernel_fn, [read_table(X, "X"), read_table(Y, "Y")], read_points(t, "t"))


def compute_witness(
    kernel_fn: KernelFunction | None, tables: Sequence[Table], points: Table
) -> Floats:
    kernel = check_kernel(kernel_fn, tables[0].feature_count, "kernel_fn")
    pair_count = sum(table.row_count for table in tables) * points.row_count
    remedy = "use fewer points, or a random subset of the rows"
    inputs = _prepare_within_pair_limit(kernel, tables, [points], pair_count, remedy)
    specs = inputs.make_specs()
    x, y, t = inputs.features

    def evaluate_mean_embedding(rows: Rows) -> Floats:
        weights = np.full((len(rows), 1), 1 / len(rows))
        return core.compute_weighted_sums(specs, t, rows, weights, inputs.is_float32)[:, 0]

    return evaluate_mean_embedding(x) - evaluate_mean_embedding(y)


def hsic(
    X: ArrayLike,
    Y: ArrayLike,
    kernel_x: KernelFunction | None = None,
    kernel_y: KernelFunction | None = None,
    biased: bool = False,
) -> float:
    """Return the Hilbert–Schmidt independence criterion of paired samples.

    Parameters
    ----------
    X, Y : array_like, shapes (n, d) and (n, e)
        Row i of X is paired with row i of Y.
    kernel_x, kernel_y : kernel or callable, optional
        By default `RBF`, each at the median rule of its own side.
    biased : bool
        Whether to return tr(KHLH) / n², with H the centering matrix, in place of the unbiased
        estimate of Song et al. (2012), which needs four rows and can be negative.

    Examples
    --------
    >>> x = [1, 1, -1, -1]
    >>> meanmap.hsic(x, x, meanmap.Linear(), meanmap.Linear(), biased=True)
    1.0
    """
    biased = check_boolean(biased, "biased")
    first, second = read_paired(X, Y, 1 if biased else 4)
    check_pair_count(first.row_count**2, PAIR_LIMIT_REMEDY)
    x = prepare_inputs(kernel_x, [first], name="kernel_x")
    y = prepare_inputs(kernel_y, [second], name="kernel_y")
    return core.compute_hsic(
        x.make_specs(centered=True),
        x.features[0],
        y.make_specs(centered=True),
        y.features[0],
        biased,
        x.is_float32 and y.is_float32,
    )


def kid(
    X: ArrayLike, Y: ArrayLike, n_subsets: int = 100, subset_size: int = 1000, rng: Seed = None
) -> tuple[float, float]:
    """Return the kernel inception distance: the unbiased MMD² under `Polynomial`, over subsets.

    Parameters
    ----------
    X, Y : array_like, shapes (m, d) and (n, d)
        Features of the real and the generated images.
    n_subsets : int
    subset_size : int
        Rows drawn without replacement from each sample, and at most the size of the smaller.
    rng : seed or numpy.random.Generator, optional

    Returns
    -------
    mean, std : float
        Over the subsets. The standard deviation is the population's.

    Examples
    --------
    >>> meanmap.kid([0, 1], [0, 1])
    (-3.5, 0.0)
    """
    subset_count = check_integer(n_subsets, "n_subsets")
    size = check_integer(subset_size, "subset_size", minimum=2)
    inputs = prepare_inputs(Polynomial(), [read_table(X, "X", 2), read_table(Y, "Y", 2)])
    x, y = inputs.features
    size = min(size, len(x), len(y))
    if size == len(x) == len(y):
        subset_count = 1  # Every subset would be the full sample.
    check_memory(
        subset_count * (128 + (len(x) + len(y)) / 5), f"n_subsets={subset_count:,}", "use fewer"
    )
    values = core.compute_subset_mmds(
        inputs.make_specs(), x, y, subset_count, size, draw_seed(rng), inputs.is_float32
    )
    scale = 2.0 ** (np.frexp(np.abs(values).max())[1] - 1)  # so that squares cannot overflow
    return float(values.mean()), float((values / scale).std() * scale)


def cmmd(X: ArrayLike, Y: ArrayLike) -> float:
    """Return the CLIP MMD: 1000 × the biased MMD² under ``RBF(10)``, on rows of unit length.

    Parameters
    ----------
    X, Y : array_like, shapes (m, d) and (n, d)
        Embeddings of the real and the generated images. They are scaled here.

    Examples
    --------
    >>> round(meanmap.cmmd([[1, 0]], [[0, 1]]), 4)
    19.9003
    """
    x, y = map(_normalize_rows, align_columns([read_table(X, "X"), read_table(Y, "Y")]))
    return 1000 * maximum_mean_discrepancy(x, y, RBF(10.0), biased=True, squared=True)


def _normalize_rows(table: Table) -> Rows:
    rows = to_finite_floats(table)
    squared_norms = np.einsum("ij,ij->i", rows, rows)
    if not (squared_norms.min() > 1e-20 and squared_norms.max() < 1e20):  # underflow or overflow
        max_magnitudes = np.abs(rows).max(axis=1)
        if max_magnitudes.min() == 0:
            raise ValueError(
                f"{table.name} has only zeros in row {max_magnitudes.argmin()}, "
                "which cannot be scaled to unit length; drop it"
            )
        rows = rows / max_magnitudes[:, np.newaxis]
        squared_norms = np.einsum("ij,ij->i", rows, rows)
    scaled: Rows = rows / np.sqrt(squared_norms)[:, np.newaxis]
    return scaled
