"""Conversion of tables to the float arrays that the native code reads."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from meanmap._native import core
from meanmap._table.columns import Column, is_real
from meanmap._table.reading import to_array
from meanmap._table.table import Table
from meanmap._types import Array, ColumnNames, Floats, Rows
from meanmap._validation import ErrorCode, InputError

#: The limits on data: the largest magnitude, and the smallest robust scale of a column that varies.
MAX_MAGNITUDE, MIN_SCALE = 1e100, 1e-100
_NATIVE_DTYPES = (np.dtype(np.float64), np.dtype(np.float32))


def to_floats(table: Table) -> Rows:
    """Return the values as float32 or float64, with at most one copy. They may be NaN."""
    if (array := table.array) is not None:
        if array.dtype in _NATIVE_DTYPES and array.flags.aligned:
            return array
        if array.dtype.kind in "biuf":
            with np.errstate(over="ignore"):
                return array.astype(_choose_float_dtype(array))
        if array.dtype.kind in "cV":
            contents = "complex numbers" if array.dtype.kind == "c" else "records"
            raise ValueError(f"{table.name} holds {contents}; convert them to real numbers")
    columns = table.to_columns()
    if len(columns) == 1 and columns[0].kind == "vector":
        return to_floats(table.with_array(columns[0].values))
    dtype = np.result_type(*{_choose_float_dtype(column.values) for column in columns})
    row_count, feature_count = table.row_count, table.feature_count
    out = np.empty((row_count, feature_count), dtype, "F" if feature_count == len(columns) else "C")
    start = 0
    for column in columns:
        values = convert_column_to_numbers(column, table, start)
        out[:, start : start + column.width] = values.reshape(row_count, column.width)
        start += column.width
    return out


def _choose_float_dtype(values: Array) -> type[np.floating[Any]]:
    return np.float32 if values.dtype.kind == "f" and values.itemsize <= 4 else np.float64


def convert_column_to_numbers(
    column: Column, table: Table, feature: int, expectation: str | None = None
) -> Array:
    """Return the numbers of the column at index `feature` of the table's rows.

    `expectation` tells the user why numbers are required, if the caller accepts other types too.
    """
    if column.kind in ("number", "vector"):
        return column.values
    is_numeric = np.array([*map(is_real, column.categories), True])
    is_invalid = ~column.find_missing() if column.kind == "time" else ~is_numeric[column.values]
    if is_invalid.any():
        _raise_non_numeric_error(column, table, int(is_invalid.argmax()), feature, expectation)
    if column.kind == "time":
        return np.full(table.row_count, np.nan)
    try:
        numbers = np.where(is_numeric[:-1], column.categories, np.nan).astype(np.float64)
    except OverflowError as error:
        raise ValueError(
            f"{table.name} has an integer too large for float64; scale it down"
        ) from error
    return np.asarray(np.append(numbers, np.nan)[column.values])


def _raise_non_numeric_error(
    column: Column, table: Table, row: int, feature: int, expectation: str | None
) -> NoReturn:
    cell = column.decode()[row]
    if column.kind == "time":
        problem = f"the time {cell}"
    elif isinstance(cell, str | bytes):
        problem = f"the text {cell[:40]!r}"
    else:
        problem = f"the {type(cell).__name__} {cell!r}"
        table.raise_cell_error(row, feature, problem, "only real numbers can be used")
    remedy = "correct it, or exclude the column"
    if expectation is None:
        table.raise_cell_error(row, feature, problem, remedy, ErrorCode.NON_NUMERIC_CELL)
    remedy = f"{expectation}, so {remedy}"
    table.raise_cell_error(row, feature, problem, remedy, ErrorCode.INVALID_CELL)


def to_finite_floats(table: Table, limit: float = MAX_MAGNITUDE) -> Rows:
    """Return the values as floats. Raises InputError at the first that is missing or too large."""
    values = to_floats(table)
    if not core.all_finite(values, limit):
        _raise_at_first(
            table, values, lambda block: ~np.isfinite(block) | (np.abs(block, dtype=float) > limit)
        )
    return values


def check_magnitudes(table: Table) -> None:
    """Raise InputError at the first value above MAX_MAGNITUDE. Missing values are allowed."""
    _raise_at_first(table, to_floats(table), lambda x: np.abs(x, dtype=float) > MAX_MAGNITUDE)


def _raise_at_first(table: Table, values: Rows, find_invalid: Callable[[Rows], Array]) -> None:
    for start in range(0, len(values), 1024):
        for row, feature in np.argwhere(find_invalid(values[start : start + 1024]))[:1].tolist():
            value = values[start + row, feature]
            if not np.isfinite(value):
                table.raise_non_finite_error(start + row, feature, np.isinf(value))
            remedy = (
                f"magnitudes are limited to {MAX_MAGNITUDE:g}, so correct it, or exclude the column"
            )
            table.raise_cell_error(
                start + row, feature, f"{value:.4g}", remedy, ErrorCode.INVALID_CELL
            )


def check_scales(robust_scales: Floats, columns: ColumnNames, name: str) -> None:
    for k in np.flatnonzero((robust_scales > 0) & (robust_scales < MIN_SCALE))[:1].tolist():
        column = columns[k] if columns else k
        raise InputError(
            f"the values of {name} in column {column!r} typically differ by {robust_scales[k]:.2g}",
            f"scales are limited to {MIN_SCALE:g}, so rescale them, or take logarithms",
            parameter=name,
            column=column,
        )


def read_vector(value: Any, name: str, size: int, item_noun: str) -> Floats:
    """Return `size` finite numbers, given as a 1-D array or as one column."""
    array = to_array(value, name)
    if array.shape not in ((size,), (size, 1)):
        raise ValueError(
            f"{name} has shape {array.shape}; pass {size:,} values, one per {item_noun}"
        )
    column = to_finite_floats(Table.from_array(array.reshape(size, 1), name, is_1d=True), np.inf)
    return np.asarray(column.ravel(), np.float64)
