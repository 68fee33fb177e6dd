"""The figures for --plot."""

import io
import warnings
from argparse import Namespace
from collections.abc import Sequence
from pathlib import PurePath

from meanmap import plot  # isort: skip  # first: its ImportError names the extra

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from meanmap._types import Array
from meanmap.cli.messages import escape_text, print_diagnostic
from meanmap.plot._style import truncate_label
from meanmap.results import BatchTestResult

_FORMATS = ("png", "svg", "pdf", "jpg", "jpeg")
_MAX_PANELS = 6


def get_format(path: str) -> str:
    if (suffix := PurePath(path).suffix.lower()[1:]) not in _FORMATS:
        raise ValueError(f"--plot {path} must end in one of .{', .'.join(_FORMATS)}")
    return suffix


def render_figure(figure: Figure, format: str) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        figure.savefig(buffer, format=format, dpi=150, bbox_inches="tight")
    if caught:
        print_diagnostic(f"note: --plot: {caught[0].message}")
    return buffer.getvalue()


def draw_matrices(
    groups: Sequence[tuple[object, Array, object]],
    labels: Sequence[object],
    quantity: str,
    axis_titles: tuple[str, str],
) -> Figure:
    side = min(3.5 + 0.25 * len(labels), 10)
    figure, axes = _make_panels(len(groups), side + 1, side, "groups")
    for ax, (group, values, _) in zip(axes, groups, strict=False):
        plot.heatmap(
            values, list(map(escape_text, labels)), label=quantity, titles=axis_titles, ax=ax
        )
        ax.set_title("" if group is None else escape_text(group), parse_math=False)
    return figure


def draw_test_results(
    results: Sequence[BatchTestResult], names: Sequence[str], options: Namespace
) -> Figure:
    names = list(map(escape_text, names))
    if results[0].changes:
        min_distance = options.min_distance or 0
        return plot.changes(
            results, names, alpha=options.alpha, min_distance=min_distance, figure=Figure()
        )
    figure, axes = _make_panels(len(results), 5, 3, "batches, by p-value")
    order = sorted(range(len(results)), key=lambda k: (results[k].pvalue, -results[k].statistic))
    for ax, k in zip(axes, order, strict=False):
        plot.null_distribution(results[k], ax=ax).set_title(
            truncate_label(names[k], 50), parse_math=False
        )
    return figure


def _make_panels(count: int, width: float, height: float, noun: str) -> tuple[Figure, list[Axes]]:
    panel_count, columns = min(count, _MAX_PANELS), min(count, 2)
    rows = -(-panel_count // columns)
    figure = Figure(figsize=(width * columns, height * rows), layout="constrained")
    if panel_count < count:
        figure.suptitle(f"The first {panel_count} of {count:,} {noun}")
    return figure, [figure.add_subplot(rows, columns, k + 1) for k in range(panel_count)]
