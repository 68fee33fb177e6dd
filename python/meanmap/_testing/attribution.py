"""The change in each column between two samples: its distance, and a summary in words."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from itertools import accumulate
from operator import countOf

import numpy as np

from meanmap._native import core
from meanmap._preprocessing.column_spec import ColumnSpec, to_text_labels
from meanmap._preprocessing.ordinal_encoder import INFINITY_CODE, OrdinalEncoder
from meanmap._table.columns import Column
from meanmap._testing.config import MAX_EXACT_ROWS
from meanmap._testing.encoders import EncodedSample
from meanmap._types import Array, Floats
from meanmap.results import Change, ColumnSummary, is_notable

_REPORTED_LEVELS = np.array([0.5, 0.1, 0.9])
_LEVEL_NAMES = ("median", "10th percentile", "90th percentile")
#: This many of the most changed columns keep their percentiles, for plotting.
_PLOTTED_COLUMNS, _PERCENTILE_LEVELS = 4, np.linspace(0, 1, 101)
#: Encoded values beyond this are the code for infinity, which quantization may have rounded.
_INFINITY_THRESHOLD = 0.9 * INFINITY_CODE

type SamplePair = tuple[SortedColumns, SortedColumns]


class SortedColumns:
    """Each encoded column of a sample in ascending order, from all rows or from a subsample."""

    def __init__(self, sample: EncodedSample) -> None:
        rows, self._table = sample.array.rows, sample.table.local_table
        self.has_all_rows = rows is not None and sample.row_count <= MAX_EXACT_ROWS
        if rows is None or not self.has_all_rows:
            self._table = sample.table.subsample
            rows = sample.encoder(self._table)
        self.values = core.sort_columns(rows)
        self._present_counts = np.count_nonzero(self.values == self.values, axis=1)
        self._label_counts: dict[int, dict[Hashable, int]] = {}
        self.quantiles = self.compute_quantiles(np.arange(len(self.values)), _REPORTED_LEVELS)

    def get_present_values(self, column: int) -> Floats:
        return self.values[column, : self._present_counts[column]]

    def compute_quantiles(self, columns: Array, levels: Floats) -> Floats:
        last_indices = np.maximum(self._present_counts[columns, None] - 1, 0)
        return np.asarray(
            self.values[columns[:, None], (last_indices * levels).round().astype(int)]
        )

    def compute_infinite_fraction(self, column: int) -> float:
        values = self.get_present_values(column)
        first, end = values.searchsorted([-_INFINITY_THRESHOLD, _INFINITY_THRESHOLD])
        return float((len(values) - end + first) / self.values.shape[1])

    def count_labels(self, spec: ColumnSpec) -> dict[Hashable, int]:
        """Return the frequency of each original label of a categorical column."""
        if spec.start not in self._label_counts:
            column = to_text_labels(self._columns[spec.start])
            counts = column.count_categories()
            used = np.flatnonzero(counts)
            self._label_counts[spec.start] = dict(
                zip(column.categories[used].tolist(), counts[used].tolist(), strict=True)
            )
        return self._label_counts[spec.start]

    @cached_property
    def _columns(self) -> list[Column]:
        return self._table.to_scalar_columns()


def find_changes(
    encoder: OrdinalEncoder, samples: SamplePair, bin_counts: Sequence[Array], pvalues: Floats
) -> tuple[tuple[Change, ...], tuple[ColumnSummary, ...]]:
    """`bin_counts` has each sample's counts by unit and bin, `pvalues` one per encoded column."""
    column_count, bin_count = len(pvalues), core.get_bin_count_with_missing()
    totals = np.array([x.sum(axis=0).reshape(-1, bin_count)[:column_count] for x in bin_counts])
    fractions = totals / totals.sum(axis=2, keepdims=True)
    distances = _compute_distances(samples, fractions[0] - fractions[1], encoder.category_counts)

    entries = []
    starts = accumulate((spec.width for spec in encoder.specs), initial=0)
    keys = list(zip(pvalues.tolist(), (-distances).tolist(), range(column_count), strict=True))
    for spec, start in zip(encoder.specs, starts, strict=False):
        pvalue, negated_distance, k = min(keys[start : start + spec.width])
        distance = -negated_distance
        if spec.kind == "presence" and not fractions[:, k, -1].any():
            continue
        summary = _describe_change(spec, samples, fractions[:, k], k, distance)
        if spec.rare_fraction:
            expected, observed = _compare_new_labels(*(x.count_labels(spec) for x in samples))
            if observed - expected > distance:
                distance = observed - expected
                summary = f"new categories {_format_percentages(expected, observed)}"
        prefix = f"entry {k - start}: " if spec.kind == "vector" else ""
        change = Change(spec.name, pvalue, distance, prefix + summary)
        entries.append((0 if is_notable(change) else pvalue, -distance, k, spec, change))
    entries.sort(key=lambda entry: entry[:3])
    summaries = tuple(
        _summarize_column(spec, samples, fractions[:, k], k)
        for _, _, k, spec, _ in entries[:_PLOTTED_COLUMNS]
    )
    return tuple(entry[-1] for entry in entries), summaries


def _compute_distances(samples: SamplePair, bin_gaps: Floats, category_counts: Floats) -> Floats:
    """Return the Kolmogorov–Smirnov distance of numbers, and the total variation of categories."""
    if samples[0].has_all_rows and samples[1].has_all_rows:
        distances = core.compute_kolmogorov_distances(samples[0].values, samples[1].values)
    else:
        cdf_gaps = bin_gaps.cumsum(axis=1)
        with_missing_first = cdf_gaps + bin_gaps[:, -1:]
        distances = np.maximum(np.abs(cdf_gaps), np.abs(with_missing_first))[:, :-1].max(axis=1)
    return np.where(category_counts > 0, np.abs(bin_gaps).sum(axis=1) / 2, distances).clip(0, 1)


def _compare_new_labels(
    before: dict[Hashable, int], after: dict[Hashable, int]
) -> tuple[float, float]:
    """Return the expected and the observed fraction of rows with a label that `before` lacks.

    The expectation is the fraction of labels that occur once (Good 1953). The code that rare
    labels share cannot show this change.
    """
    singleton_count = countOf(before.values(), 1)
    new_count = sum(count for label, count in after.items() if label not in before)
    return singleton_count / max(sum(before.values()), 1), new_count / max(sum(after.values()), 1)


def _format_percentages(before: float, after: float) -> str:
    decimals = 0 if f"{before:.0%}" != f"{after:.0%}" or before == after else 1
    return f"{before:.{decimals}%} → {after:.{decimals}%}"


def _pool_buckets(spec: ColumnSpec, fractions: Floats) -> Floats:
    """Return each sample's fraction in each frequent category, and last in all the others."""
    count = len(spec.categories)
    return np.hstack([fractions[:, :count], fractions[:, count:-1].sum(axis=1, keepdims=True)])


def _describe_change(
    spec: ColumnSpec, samples: SamplePair, fractions: Floats, column: int, distance: float
) -> str:
    missing = fractions[:, -1].tolist()
    if (
        abs(missing[0] - missing[1]) > 0.6 * distance
        or max(missing) == 1
        or spec.kind == "presence"
    ):
        return f"missing {_format_percentages(*missing)}"
    if spec.kind == "category":
        pooled = _pool_buckets(spec, fractions)
        index = int(np.abs(pooled[0] - pooled[1]).round(9).argmax())
        name = [*map(repr, spec.categories), "other categories"][index]
        return f"{name} {_format_percentages(*pooled[:, index])}"
    infinite = [sample.compute_infinite_fraction(column) for sample in samples]
    if abs(infinite[0] - infinite[1]) > 0.6 * distance:
        return f"infinite {_format_percentages(*infinite)}"
    before, after = (sample.quantiles[column].tolist() for sample in samples)
    may_be_binary = (
        spec.kind in ("number", "vector") and not spec.origin and len({*before, *after}) <= 2
    )
    if may_be_binary and (summary := _describe_binary_change(samples, column)):
        return summary
    shifts = [abs(a - b) for a, b in zip(before, after, strict=True)]
    if max(shifts) == 0 < distance:
        name, pair = "mean", [sample.get_present_values(column).mean() for sample in samples]
    else:
        index = 0 if shifts[0] >= 0.5 * max(shifts) else shifts.index(max(shifts))
        name, pair = _LEVEL_NAMES[index], [before[index], after[index]]
    pair = [x if abs(x) < _INFINITY_THRESHOLD else x * np.inf for x in pair]
    if spec.origin:
        return "{} {} → {}".format(
            name, *(spec.origin + round(x) if np.isfinite(x) else x for x in pair)
        )
    if spec.kind == "time":
        times = (np.array(pair) * 1e3).round().astype("M8[ms]")
        return "{} {} → {}".format(name, *np.datetime_as_string(times, "auto"))
    digits = next((d for d in range(4, 16) if f"{pair[0]:.{d}g}" != f"{pair[1]:.{d}g}"), 4)
    return "{} {} → {}".format(name, *(f"{float(f'{x:.{digits}g}') + 0:.15g}" for x in pair))


def _describe_binary_change(samples: SamplePair, column: int) -> str | None:
    """Describe the frequency of the larger value, if a numeric column has only two."""
    values = [sample.get_present_values(column) for sample in samples]
    if not all(map(len, values)):
        return None
    low, high = min(x[0] for x in values), max(x[-1] for x in values)
    if any(x.searchsorted(low, "right") != x.searchsorted(high) for x in values):
        return None
    fractions = (1 - x.searchsorted(high) / len(x) for x in values)
    return f"value {high:.15g}: {_format_percentages(*fractions)}"


def _summarize_column(
    spec: ColumnSpec, samples: SamplePair, fractions: Floats, column: int
) -> ColumnSummary:
    missing = fractions[:, -1].copy()
    if spec.kind == "category":
        names = *map(str, spec.categories), "other"
        return ColumnSummary(spec.name, names, _pool_buckets(spec, fractions), missing)
    percentiles = [x.compute_quantiles(np.array([column]), _PERCENTILE_LEVELS) for x in samples]
    values = np.vstack(percentiles)
    if (finite := values[np.abs(values) < _INFINITY_THRESHOLD]).size:
        values = values.clip(finite.min(), finite.max())
    return ColumnSummary(spec.name, None, values + float(spec.origin), missing)
