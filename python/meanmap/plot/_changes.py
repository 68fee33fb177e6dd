"""The figure of the per-column changes in test results."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase

from meanmap._types import Array, Floats
from meanmap.plot._style import X_COLOR, Y_COLOR, set_ticks, truncate_label
from meanmap.results import ColumnSummary, MMDTestResult, has_drifted, is_notable

_BIN_COUNT, _MAX_CATEGORIES, _MAX_COLUMNS = 20, 7, 12


def changes(
    results: MMDTestResult | Sequence[MMDTestResult],
    labels: Sequence[object] | None = None,
    *,
    alpha: float = 0.05,
    min_distance: float = 0.0,
    figure: Figure | None = None,
) -> Figure:
    """Draw up to four changed columns, before and after, and return the figure.

    For several batches those are from the one with the clearest drift. Above them come each
    batch's distance, and a heatmap of the twelve most changed columns by batch.

    Parameters
    ----------
    results : MMDTestResult, or a sequence of them
        From the default test.
    labels : sequence, optional
        One per result, such as its day. By default the positions.
    alpha, min_distance : float
        A batch is marked as drifted if its adjusted p-value is at most `alpha`, and its distance,
        or that of a significant column, at least `min_distance`.
    figure : matplotlib.figure.Figure, optional
        By default a new one from pyplot.

    Examples
    --------
    >>> figure = meanmap.plot.changes(meanmap.mmd_test(range(20), range(15, 35), rng=0))
    """
    results = list(results) if isinstance(results, list | tuple) else [results]  # type: ignore[list-item]
    if not results or not all(getattr(result, "column_summaries", None) for result in results):
        raise ValueError(
            "results must come from mmd_test or mmd_test_batches with no kernel given; "
            "null_distribution draws any other test"
        )
    names = list(map(str, range(len(results)) if labels is None else labels))
    if len(names) != len(results):
        raise ValueError(f"labels has {len(names)} items; pass one for each of {len(results)}")
    distances = np.array([result.distance for result in results])
    pvalues = np.array([getattr(result, "adjusted_pvalue", result.pvalue) for result in results])
    drifted = np.array([has_drifted(result, alpha, min_distance) for result in results])
    selected = int(np.lexsort((distances, -pvalues, drifted))[-1])
    result = results[selected]
    panel_count = max(
        sum(is_notable(c, alpha) for c in result.changes[: len(result.column_summaries)]), 1
    )

    if figure is None:
        from matplotlib import pyplot

        figure = pyplot.figure()
    figure.set_layout_engine("constrained")
    panels: FigureBase = figure
    if len(results) > 1:
        figure.set_size_inches(12, 9)
        top, panels = np.asarray(figure.subfigures(2, height_ratios=(2, 1)))
        _draw_batches(top, results, names, distances, drifted)
    else:
        figure.set_size_inches(2 + 3 * panel_count, 3.4)
    name = f"{truncate_label(names[selected], 60)}: " * (labels is not None or len(results) > 1)
    status = "drift" if drifted[selected] else "no drift"
    title = f"{name}{status}, distance {result.distance:.2g}, p = {pvalues[selected]:.2g}"
    panels.suptitle(title, parse_math=False)
    axes = panels.subplots(1, panel_count, squeeze=False)[0]
    for ax, summary, change in zip(axes, result.column_summaries, result.changes, strict=False):
        (_draw_histograms if summary.categories is None else _draw_category_bars)(ax, summary)
        title = f"{truncate_label(summary.name)}\n{truncate_label(change.summary, 36)}"
        ax.set_title(title, parse_math=False, size=10)
    if result.left_out:
        excluded = truncate_label(", ".join(map(str, result.left_out)), 30 * panel_count)
        panels.supxlabel(f"left out: {excluded}", parse_math=False, size=8, color="0.4")
    axes[0].legend(["before", "after"], fontsize=8)
    return figure


def _draw_batches(
    figure: FigureBase,
    results: Sequence[MMDTestResult],
    names: Sequence[str],
    distances: Floats,
    drifted: Array,
) -> None:
    line, grid = figure.subplots(2, sharex=True, height_ratios=(2, 3))
    line.plot(distances, ".-", color="0.45")
    if drifted.any():
        line.plot(np.flatnonzero(drifted), distances[drifted], "o", color=Y_COLOR, label="drift")
        line.legend()
    line.set(ylabel="distance", ylim=(0, 1.08 * distances.max() or 1))
    rows: dict[Hashable, Floats] = defaultdict(lambda: np.zeros(len(results)))
    for k, result in enumerate(results):
        for change in result.changes:
            rows[change.name][k] = change.distance
    columns = sorted(rows, key=lambda name: -rows[name].max())[:_MAX_COLUMNS]
    image = grid.imshow([rows[name] for name in columns], vmin=0, cmap="Blues", aspect="auto")
    figure.colorbar(image, ax=grid, label="distance of the column", pad=0.01)
    set_ticks(grid, list(map(truncate_label, columns)), list(map(truncate_label, names)))
    grid.set(xlabel="batch")


def _draw_category_bars(ax: Axes, summary: ColumnSummary) -> None:
    names = np.array([*map(truncate_label, summary.categories or ()), "missing"])
    fractions = np.column_stack([summary.values, summary.missing_fractions])
    order = np.argsort(-np.abs(fractions[0] - fractions[1]), kind="stable")
    shown = order[fractions.max(axis=0)[order] > 0.01 * fractions.max()][:_MAX_CATEGORIES][::-1]
    positions = np.arange(len(shown))
    for row, color, offset in zip(fractions, (X_COLOR, Y_COLOR), (0.2, -0.2), strict=True):
        ax.barh(positions + offset, row[shown], 0.4, color=color, alpha=0.7)
    ax.set_yticks(positions, names[shown], parse_math=False)
    ax.set_xlabel("fraction of rows")


def _draw_histograms(ax: Axes, summary: ColumnSummary) -> None:
    """Draw histograms from the percentiles. The outer bins hold the tails."""
    inner_percentiles = summary.values[summary.missing_fractions < 1, 1:-1]
    low, high = (
        (inner_percentiles.min(), inner_percentiles.max()) if inner_percentiles.size else (0.0, 0.0)
    )
    if (inner_percentiles == inner_percentiles.round()).all() and high - low < 2 * _BIN_COUNT:
        edges = np.arange(low - 0.5, high + 1)
    else:
        edges = np.linspace(low, high if high > low else low + 1, _BIN_COUNT + 1)
    colors = [X_COLOR, Y_COLOR]
    for values, missing_fraction, color in zip(
        summary.values, summary.missing_fractions, colors, strict=True
    ):
        cdf = np.interp(edges[1:-1], values, np.linspace(0, 1, len(values)))
        fractions = np.nan_to_num(np.diff([0, *cdf, 1])) * (1 - missing_fraction)
        ax.stairs(fractions, edges, fill=True, color=color, alpha=0.5)
    if summary.missing_fractions.any():
        width = (edges[-1] - edges[0]) / _BIN_COUNT
        positions = edges[-1] + width * np.array([2, 3.2])
        ax.bar(positions, summary.missing_fractions, 1.2 * width, color=colors, alpha=0.5)
        ax.text(
            positions.mean(),
            summary.missing_fractions.max(),
            "missing",
            ha="center",
            va="bottom",
            size=8,
        )
        ax.set_xticks([tick for tick in ax.get_xticks() if edges[0] <= tick <= edges[-1]])
    ax.margins(y=0.12)
    ax.set_ylabel("fraction of rows")
