"""A table as one float array of numbers and category codes, with NaN for missing values."""

import re
from collections.abc import Hashable, Sequence
from datetime import timedelta
from typing import NamedTuple, Self

import numpy as np

from meanmap._native import core
from meanmap._preprocessing.column_filter import ExclusionReason, Exclusions
from meanmap._preprocessing.column_spec import ColumnSpec, has_large_integers
from meanmap._table.alignment import find_columns
from meanmap._table.columns import Column, parse_time_text
from meanmap._table.numeric import (
    MAX_MAGNITUDE,
    check_magnitudes,
    convert_column_to_numbers,
    to_floats,
)
from meanmap._table.table import Table
from meanmap._types import Array, Floats, Rows
from meanmap._validation import ErrorCode

#: Infinity is encoded as this value, which is above all data and keeps the arithmetic finite.
INFINITY_CODE = 2 * MAX_MAGNITUDE
_NUMBER = re.compile(r"-?\d+(\.\d+)?")


class PreprocessingOptions(NamedTuple):
    #: For these reasons, only a column's missing values are kept.
    exclusions: frozenset[ExclusionReason]
    #: With one more code for all other labels, the default fills the bins of a column's statistic.
    max_categories: int = 30
    allows_infinity: bool = True


COMPARISON_OPTIONS = PreprocessingOptions(frozenset(ExclusionReason))
KEEP_ALL_OPTIONS = PreprocessingOptions(frozenset())
#: The target may depend on a timestamp or a counter, so only unique text is excluded.
REGRESSION_OPTIONS = PreprocessingOptions(frozenset([ExclusionReason.UNIQUE_TEXT]), 128, False)


def get_comparison_options(has_column_selection: bool) -> PreprocessingOptions:
    """Columns that the user selected are never excluded."""
    return KEEP_ALL_OPTIONS if has_column_selection else COMPARISON_OPTIONS


class OrdinalEncoder(NamedTuple):
    specs: tuple[ColumnSpec, ...]
    has_names: bool
    input_width: int
    left_out: dict[Hashable, str]
    #: The name of the fitted sample, for error messages.
    fitted_name: str
    allows_infinity: bool = False

    @classmethod
    def fit(
        cls, tables: Sequence[Table], exclusions: Exclusions, options: PreprocessingOptions
    ) -> Self:
        """Fit to aligned tables."""
        first = next((table for table in tables if table.column_names), tables[0])
        names, reasons = first.column_labels, dict(exclusions)
        samples = [t.to_columns() for t in tables if len(t.column_widths) == len(names)]
        specs, start = [], 0
        for k, columns in enumerate(zip(*samples, strict=True)):
            specs.append(
                ColumnSpec(names[k], "presence", start, 1)
                if k in reasons
                else ColumnSpec.fit(names[k], start, columns, options.max_categories)
            )
            start += columns[0].width
        left_out = {names[k]: str(reason) for k, reason in exclusions}
        has_names = first.column_names is not None
        return cls(
            tuple(specs), has_names, start, left_out, tables[0].name, options.allows_infinity
        )

    def with_frequent_labels(self, table: Table) -> Self:
        """Give codes to rare labels that are frequent in an aligned table."""
        if not any(spec.rare_fraction for spec in self.specs):
            return self
        columns = table.to_scalar_columns()
        return self._replace(
            specs=tuple(
                spec.with_frequent_label(columns[spec.start]) if spec.rare_fraction else spec
                for spec in self.specs
            )
        )

    @property
    def category_counts(self) -> Floats:
        """The number of codes in each output column, or zero for a numeric column."""
        counts = [len(spec.categories) + spec.bucket_count for spec in self.specs]
        return np.repeat(np.array(counts, float), [spec.width for spec in self.specs])

    @property
    def keeps_numbers(self) -> bool:
        """Whether the output columns are the input's numbers, unchanged."""
        return all(spec.kind in ("number", "vector") and not spec.origin for spec in self.specs)

    @property
    def source_names(self) -> tuple[Hashable, ...]:
        """The name of the input column of each output column."""
        return tuple(spec.name for spec in self.specs for _ in range(spec.width))

    def transform(self, table: Table) -> Rows:
        sources = [
            (spec, None if start is None else start + k)
            for start, spec in zip(self._find_starts(table), self.specs, strict=True)
            for k in range(spec.width)
        ]
        features = [feature for _, feature in sources if feature is not None]
        is_numeric = table.array is not None and table.array.dtype.kind in "biuf"
        if is_numeric and self.keeps_numbers and len(features) == len(sources):
            out = to_floats(table)
            out = out if features == list(range(table.feature_count)) else out[:, features]
        else:
            columns = table.to_scalar_columns()
            is_float32 = all(column.values.dtype in ("f2", "f4") for column in columns)
            out = np.empty(
                (table.row_count, len(sources)), np.float32 if is_float32 else float, "F"
            )
            for target, (spec, feature) in enumerate(sources):
                if feature is None:
                    out[:, target] = 0 if spec.kind == "presence" else np.nan
                else:
                    out[:, target] = self._transform_column(spec, columns[feature], table, feature)
        if not core.any_above(out, MAX_MAGNITUDE):
            return out
        source = table._replace(column_names=self.source_names)
        if not self.allows_infinity:
            check_magnitudes(source.with_array(out))
        check_magnitudes(source.with_array(np.where(np.isinf(out), 0, out)))
        return np.clip(out, -INFINITY_CODE, INFINITY_CODE, dtype=np.float64)

    def _find_starts(self, table: Table) -> list[int | None]:
        """Return the index of each column's first feature in the table.

        It is None for an excluded column that is absent, and for a vector with no value in any row.
        """
        if not (self.has_names and table.column_names):
            if table.feature_count != self.input_width:
                raise ValueError(
                    f"{table.name} has {table.feature_count} columns but {self.fitted_name} had "
                    f"{self.input_width}; they need the same number"
                )
            return [spec.start for spec in self.specs]
        widths, available = table.column_widths, set(table.column_names)
        offsets = np.cumsum([0, *widths]).tolist()
        specs = [s for s in self.specs if s.kind != "presence" or s.name in available]
        starts = {}
        for spec, k in zip(specs, find_columns(table, [spec.name for spec in specs]), strict=True):
            if widths[k] == spec.width:
                starts[spec.start] = offsets[k]
            elif not table.to_columns()[k].find_missing().all():
                raise ValueError(
                    f"column {spec.name!r} has {widths[k]} values in each row of {table.name} but "
                    f"{spec.width} in {self.fitted_name}; it must hold lists of one length in both"
                )
        return [starts.get(spec.start) for spec in self.specs]

    def _transform_column(
        self, spec: ColumnSpec, column: Column, table: Table, feature: int
    ) -> Array:
        if spec.kind == "presence":
            return np.where(column.find_missing(), np.nan, 0)
        if spec.kind == "category":
            if column.kind == "number" and spec.categories:
                self._check_numeric_labels(spec, column, table, feature)
            return spec.encode_labels(column)
        if spec.kind in ("time", "duration"):
            if column.kind == "category":
                column = self._parse_times(column, table, feature)
            if column.kind == "time":
                origin = np.zeros((), f"{column.values.dtype.kind}8[s]")
                return np.asarray((column.values - origin) / np.timedelta64(1, "s"))
        if spec.origin and column.kind == "category" and has_large_integers(column):
            return np.asarray(
                np.append(column.categories - spec.origin, np.nan).astype(float)[column.values]
            )
        expectation = f"{self.fitted_name} has {spec.kind}s there"
        values = convert_column_to_numbers(column, table, feature, expectation)
        return _subtract_exactly(values, spec.origin) if spec.origin else values

    def _parse_times(self, column: Column, table: Table, feature: int) -> Column:
        """Parse dates or durations. Labels with no nonzero digit, as '0000-00-00', are missing."""
        times = list(map(parse_time_text, column.categories))
        first = next((time for time in times if time is not None), None)
        is_malformed = [
            bool(re.search("[1-9]", str(label))) if time is None else type(time) is not type(first)
            for label, time in zip(column.categories, times, strict=True)
        ]
        if (is_invalid := np.array([*is_malformed, False])[column.values]).any():
            row = int(is_invalid.argmax())
            problem = f"the text {column.decode()[row]!r}"
            remedy = (
                f"{self.fitted_name} has times there, so write it as 2024-01-15 or 08:30:00, or "
                "exclude the column"
            )
            table.raise_cell_error(row, feature, problem, remedy, ErrorCode.INVALID_CELL)
        dtype = "m8[us]" if isinstance(first, timedelta) else "M8[us]"
        times = [None if is_bad else time for time, is_bad in zip(times, is_malformed, strict=True)]
        return Column("time", np.array([*times, None], dtype)[column.values])

    def _check_numeric_labels(
        self, spec: ColumnSpec, column: Column, table: Table, feature: int
    ) -> None:
        """Numbers are labels of a text column only if some of its labels are numbers too."""
        is_missing = column.find_missing()
        if not (is_missing.all() or any(_NUMBER.fullmatch(str(x)) for x in spec.categories)):
            row = int(is_missing.argmin())
            problem = f"the number {column.values[row]}"
            remedy = f"{self.fitted_name} has text there, so correct it, or exclude the column"
            table.raise_cell_error(row, feature, problem, remedy, ErrorCode.INVALID_CELL)


def find_missing_columns(rows: Rows) -> Array:
    """Return a mask of the columns of encoded rows that have a missing value."""
    return np.zeros(rows.shape[1], bool) if core.all_finite(rows) else core.count_missing(rows) > 0


def _subtract_exactly(values: Array, origin: int) -> Floats:
    """Return values − origin with one rounding. The origin is representable as float64."""
    if values.dtype.kind not in "iu" or values.itemsize < 8:
        return np.asarray(values - np.float64(origin))
    return np.asarray(((values >> 32) * 2.0**32 - float(origin)) + (values & 0xFFFFFFFF))
