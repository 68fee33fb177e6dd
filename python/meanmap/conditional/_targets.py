"""Conversion of Y to numeric columns and label codes, and of draws back to rows of Y."""

from typing import NamedTuple, Self

import numpy as np

from meanmap._native import core
from meanmap._native.records import WeightedDraws
from meanmap._table import Table, to_finite_floats
from meanmap._table.alignment import align_columns
from meanmap._table.columns import Column, is_real
from meanmap._table.numeric import check_scales
from meanmap._table.row_identity import compute_row_codes
from meanmap._types import Array, Floats, Indices


class TargetEncoder(NamedTuple):
    table: Table
    #: The numeric columns, and one code per row for all the other columns together.
    values: Floats
    labels: Indices
    #: Whether entire rows are labels, even if they are numbers and have a mean.
    numbers_are_labels: bool

    @classmethod
    def fit(cls, table: Table, numbers_are_labels: bool) -> Self:
        numeric, other = _split_columns(table)
        values: Array = np.empty((table.row_count, 0))
        if numeric and not (other and numbers_are_labels):
            values = to_finite_floats(numeric)
        labels = np.zeros(table.row_count, np.intp)
        if labeled := table if numbers_are_labels else other:
            labels = np.unique(compute_row_codes([labeled])[0][:, 0], return_inverse=True)[1]
        return cls(table, np.ascontiguousarray(values, np.float64), labels, numbers_are_labels)

    def check_scales(self) -> None:
        if self.continuous_count and (numeric := _split_columns(self.table)[0]):
            statistics = core.compute_column_statistics(self.values[:: len(self.values) // 256 + 1])
            check_scales(statistics.robust_scales, numeric.feature_names, self.table.name)

    def take(self, rows: Indices) -> Self:
        return self._replace(
            table=self.table.take(rows), values=self.values[rows], labels=self.labels[rows]
        )

    @property
    def has_mean(self) -> bool:
        return bool(self.values.shape[1] == self.table.feature_count)

    @property
    def continuous_count(self) -> int:
        """The number of columns whose outcomes are not limited to those of the training rows."""
        return 0 if self.numbers_are_labels else self.values.shape[1]

    def split_observation(self, observation: Table) -> tuple[Floats, Floats]:
        """Return a row's continuous values, and a 0/1 mask of the training rows with its labels."""
        table, observation = align_columns([self.table, observation])
        if self.continuous_count == table.feature_count:
            return to_finite_floats(observation)[0], np.ones(table.row_count)
        values = np.empty(0)
        if self.continuous_count:
            numeric, other = _find_numeric_columns(table)
            values = to_finite_floats(observation.select(numeric))[0]
            table, observation = table.select(other), observation.select(other)
        codes, observed_code = compute_row_codes([table, observation])
        return values, (codes == observed_code)[:, 0].astype(np.float64)

    def decode(self, draws: WeightedDraws) -> Table:
        """Return the draws with the columns of Y: numbers as drawn, and their donors' labels."""
        array = self.table.array
        if self.continuous_count == self.table.feature_count and array is not None:
            return self.table.with_array(_restore_dtype(draws.values, array))
        donated = self.table.take(draws.donors)
        if self.continuous_count == 0:
            return donated
        columns, start = list(donated.to_columns()), 0
        for k in _find_numeric_columns(self.table)[0]:
            kind, template, _ = columns[k]
            drawn = draws.values[:, start : start + columns[k].width].reshape(template.shape)
            start += columns[k].width
            is_object = kind == "category"
            columns[k] = (
                Column("number", drawn)
                if is_object
                else Column(kind, _restore_dtype(drawn, template))
            )
        return donated._replace(blocks=tuple(columns))


def _find_numeric_columns(table: Table) -> tuple[list[int], list[int]]:
    """Return the indices of the numeric columns, and those of the others."""
    is_numeric = np.array(
        [
            column.kind != "time" and all(map(is_real, column.categories))
            for column in table.to_columns()
        ]
    )
    return np.flatnonzero(is_numeric).tolist(), np.flatnonzero(~is_numeric).tolist()


def _split_columns(table: Table) -> tuple[Table | None, Table | None]:
    if table.array is not None and table.array.dtype.kind in "biufc":
        return table, None
    numeric, other = _find_numeric_columns(table)
    if not (numeric and other):
        return (table, None) if numeric else (None, table)
    return table.select(numeric), table.select(other)


def _restore_dtype(drawn: Floats, template: Array) -> Array:
    kind = template.dtype.kind
    if kind == "b" or (kind in "iu" and np.abs(drawn).max(initial=0) < 2**62):
        return drawn.astype(bool if kind == "b" else np.int64)
    return drawn
