"""The colors and tick labels that all figures share."""

from collections.abc import Sequence

from matplotlib.axes import Axes

X_COLOR, Y_COLOR = "#b2182b", "#2166ac"
#: An axis of typical size fits the base count. A longer axis fits more, in proportion.
_BASE_LABEL_COUNT, _LABELS_PER_INCH = 31, 7


def truncate_label(value: object, max_length: int = 28) -> str:
    text = str(value)
    return (
        text
        if len(text) <= max_length
        else f"{text[: max_length // 2]}…{text[1 - max_length // 2 :]}"
    )


def set_ticks(ax: Axes, rows: Sequence[str], columns: Sequence[str]) -> None:
    """Label the rows and columns of an image, subsampling labels that do not fit."""
    width, height = (size / ax.figure.dpi for size in ax.bbox.size)
    y_ticks, x_ticks = (
        range(0, len(x), -(-len(x) // max(_BASE_LABEL_COUNT, int(_LABELS_PER_INCH * inches))))
        for x, inches in ((rows, height), (columns, 0.9 * width))
    )
    ax.set_yticks(y_ticks, rows[:: y_ticks.step], parse_math=False)
    texts = columns[:: x_ticks.step]
    if sum(map(len, texts)) > 40 and max(map(len, texts)) > 2:
        ax.set_xticks(
            x_ticks, texts, parse_math=False, rotation=45, ha="right", rotation_mode="anchor"
        )
    else:
        ax.set_xticks(x_ticks, texts, parse_math=False)
