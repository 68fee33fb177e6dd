"""Plots of results. Needs the ``plot`` extra.

All but `changes` draw on ``ax``, by default Matplotlib's current axes, and return it.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from meanmap._extras import needs_extra
from meanmap._kernels.inputs import prepare_inputs
from meanmap._table import Table, read_table, to_finite_floats, to_floats
from meanmap._table.alignment import align_columns
from meanmap._types import Floats, KernelFunction
from meanmap.distances import compute_witness
from meanmap.results import PermutationResult

with needs_extra("plot", "plotting"):
    from matplotlib.axes import Axes
    from matplotlib.ticker import MaxNLocator

from meanmap.plot._changes import changes
from meanmap.plot._style import X_COLOR, Y_COLOR, set_ticks

__all__ = ["changes", "heatmap", "null_distribution", "witness"]

#: Beyond these counts, markers overlap, and a heatmap's annotations do not fit in its cells.
_MAX_MARKERS = 1000
_MAX_ANNOTATED_SIZE = 12


def null_distribution(result: PermutationResult, *, ax: Axes | None = None) -> Axes:
    """Draw a test's resampled statistics as a histogram, and the observed one as a line.

    Parameters
    ----------
    result : MMDTestResult, BatchTestResult or HSICTestResult
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> ax = meanmap.plot.null_distribution(meanmap.mmd_test(range(20), range(5, 25), rng=0))
    """
    if not isinstance(result, PermutationResult):
        raise TypeError(f"result must be a test result, but is a {type(result).__name__}")
    ax = _get_axes(ax)
    values = result.null_distribution
    # Values that differ by rounding alone cannot be binned.
    margin = 1e-9 * np.abs(values).max() or 0.5
    span = values.min() - margin, values.max() + margin
    ax.hist(values, bins=40, range=span, color="0.7", label=f"{len(values):,} resamples")
    ax.axvline(result.statistic, color=X_COLOR, label=f"observed, p = {result.pvalue:.3g}")
    ax.set(xlabel="statistic", ylabel="resamples")
    ax.legend()
    return ax


def witness(
    X: ArrayLike,
    Y: ArrayLike,
    kernel_fn: KernelFunction | None = None,
    *,
    labels: tuple[object, object] = ("X", "Y"),
    ax: Axes | None = None,
) -> Axes:
    """Draw the witness function over two samples. It is red where X is denser, and blue for Y.

    Parameters
    ----------
    X, Y : array_like
        Samples of one or two columns. At most 1,000 rows of each are marked.
    kernel_fn : kernel or callable, optional
        As for `witness_function`. A test's `result.kernel` is the kernel that it used.
    labels : pair of str
        The samples' names in the legend.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> ax = meanmap.plot.witness([0, 1, 2], [2, 3, 4])
    """
    tables = align_columns([read_table(X, "X"), read_table(Y, "Y")])
    if (feature_count := tables[0].feature_count) > 2:
        raise ValueError(
            f"X has {feature_count} columns, but at most 2 can be plotted; select or project them"
        )
    kernel = prepare_inputs(kernel_fn, tables).kernel
    if kernel.compares_labels:
        raise ValueError("Delta() is zero between the samples' points; draw with another kernel")
    x, y = (rows[~np.isnan(rows).any(axis=1)] for rows in map(to_floats, tables))
    columns = tables[0].feature_names or tables[1].feature_names
    low, high = np.minimum(x.min(0), y.min(0)), np.maximum(x.max(0), y.max(0))
    margin = np.where(high > low, (high - low) / 10, np.maximum(np.abs(high) / 10, 1))
    ticks = np.linspace(
        low - margin, high + margin, 400 if feature_count == 1 else 80, dtype=np.float64
    ).T
    grid = np.stack(np.meshgrid(*ticks), axis=-1)
    points = Table.from_array(grid.reshape(-1, feature_count), "t", columns)
    values = compute_witness(kernel, tables, points)

    ax = _get_axes(ax)
    marked = [rows[:: -(-len(rows) // _MAX_MARKERS)] for rows in (x, y)]
    samples = zip(marked, (X_COLOR, Y_COLOR), strict=True)
    if feature_count == 1:
        _draw_curve(ax, ticks[0], values)
        for (rows, color), height in zip(samples, (0.97, 0.03), strict=True):
            heights, transform = np.full(len(rows), height), ax.get_xaxis_transform()
            ax.plot(rows[:, 0], heights, "|", color=color, alpha=0.5, transform=transform)
    else:
        levels = MaxNLocator(20, symmetric=True).tick_values(0, np.abs(values).max() or 1)
        contours = ax.contourf(*ticks, values.reshape(grid.shape[:2]), levels, cmap="RdBu_r")
        ax.figure.colorbar(contours, ax=ax, label="witness function")
        for rows, color in samples:
            ax.plot(*rows.T, "o", ms=3.5, color=color, mec="white", mew=0.4)
    if columns:
        ax.set_xlabel(str(columns[0]), parse_math=False)
        if feature_count == 2:
            ax.set_ylabel(str(columns[1]), parse_math=False)
    names = [str(label).replace("$", r"\$") for label in labels]
    ax.legend(ax.lines[-2:], names, loc="best" if feature_count == 1 else "upper right")
    return ax


def _draw_curve(ax: Axes, points: Floats, values: Floats) -> None:
    ax.fill_between(points, np.maximum(values, 0), color=X_COLOR, alpha=0.25, linewidth=0)
    ax.fill_between(points, np.minimum(values, 0), color=Y_COLOR, alpha=0.25, linewidth=0)
    ax.plot(points, values, color="black")
    ax.margins(x=0, y=0.12)
    ax.set_ylabel("witness function")


def heatmap(
    matrix: ArrayLike,
    labels: Sequence[object] | None = None,
    column_labels: Sequence[object] | None = None,
    *,
    label: str | None = None,
    titles: tuple[str, str] = ("", ""),
    ax: Axes | None = None,
) -> Axes:
    """Draw a matrix of distances, scores or transition probabilities.

    Up to 12 rows and columns, each cell shows its value. Labels that do not fit are omitted.

    Parameters
    ----------
    matrix : array_like, shape (m, n)
    labels : sequence, optional
        One per row. By default a frame's index, or else the positions.
    column_labels : sequence, optional
        One per column. By default a frame's columns, or else `labels` if the matrix is square.
    label : str, optional
        The color bar's label. The colors span the matrix's values.
    titles : pair of str
        The axis titles of the rows and the columns.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> ax = meanmap.plot.heatmap([[0.9, 0.1], [0.5, 0.5]], ["sun", "rain"], label="probability")
    """
    table = read_table(matrix, "matrix")
    values = to_finite_floats(table)
    if column_labels is None:
        is_square = labels is not None and values.shape[0] == values.shape[1]
        column_labels = table.column_names or (labels if is_square else None)
    if labels is None and table.column_names:
        labels = getattr(matrix, "axes", [None])[0]
    row_ticks = _make_tick_labels(labels, "labels", table, 0)
    column_ticks = _make_tick_labels(column_labels, "column_labels", table, 1)

    ax = _get_axes(ax)
    low, high = float(values.min()), float(values.max())
    image = ax.imshow(
        values, vmin=low, vmax=high if high > low else low + 1, cmap="viridis", aspect="auto"
    )
    ax.figure.colorbar(image, ax=ax).set_label(label or "", parse_math=False)
    set_ticks(ax, row_ticks, column_ticks)
    ax.set_ylabel(titles[0], parse_math=False)
    ax.set_xlabel(titles[1], parse_math=False)
    if max(values.shape) <= _MAX_ANNOTATED_SIZE:
        max_magnitude = np.abs(values).max()
        decimals = int(np.clip(1 - np.floor(np.log10(high - low or 1) - 1e-9), 0, 5))
        decimals *= not (values == values.round()).all()
        number_format = f".{decimals}f" if 1e-3 <= max_magnitude < 1e5 else ".2g"
        for (row, column), value in np.ndenumerate(values):
            color = "black" if value - low > 0.6 * (high - low) else "white"
            ax.text(
                column,
                row,
                f"{value:{number_format}}",
                color=color,
                ha="center",
                va="center",
                size=8,
            )
    return ax


def _make_tick_labels(
    labels: Sequence[object] | None, name: str, table: Table, axis: int
) -> list[str]:
    count = (table.row_count, table.feature_count)[axis]
    texts = list(map(str, range(count) if labels is None else labels))
    if len(texts) != count:
        raise ValueError(
            f"{name} has {len(texts)} items but matrix has shape "
            f"{table.row_count, table.feature_count}; "
            f"pass one per {('row', 'column')[axis]}"
        )
    return texts


def _get_axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.gca()
