"""Conversion of arguments to tables. Every array argument of the library is read here."""

from collections.abc import Mapping
from numbers import Number
from typing import Any, NoReturn

import numpy as np

from meanmap._table.columns import MAX_EXACT_INTEGER, Column
from meanmap._table.table import Table
from meanmap._types import Array
lazy from meanmap._table.frames import read_frame  # narwhals is slow to import

_NON_FRAME_TYPES = (np.ndarray, list, tuple, range, Number, str, np.generic)


def try_read_frame(value: Any, name: str) -> Table | None:
    """Return a frame or a series as a table, and None for any other value."""
    if isinstance(value, Table):
        return value  # which keeps its own name
    return None if isinstance(value, _NON_FRAME_TYPES) else read_frame(value, name)


def to_array(value: Any, name: str) -> Array:
    """Return an array of any shape and dtype, without dropping a mask or rounding integers."""
    if type(value) is np.ndarray:
        return value
    if (table := try_read_frame(value, name)) is not None:
        return table.to_array()[:, 0] if table.is_1d else table.to_array()
    if hasattr(value, "__dask_graph__"):
        value = value.compute()  # np.asarray would drop its mask
    _check_unmasked(value, name)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} has rows of different lengths; make them all equal") from error
    except (TypeError, RuntimeError) as error:
        raise TypeError(f"{name} cannot be read as an array: {error}") from error
    if array.ndim == 0 and array.dtype == object and not isinstance(value, Number):
        remedy = (
            "make it dense with .toarray()"
            if hasattr(value, "toarray")
            else "pass an array, a list or a DataFrame"
        )
        raise TypeError(f"{name} is a {type(value).__name__}; {remedy}")
    # In lists of mixed types, NumPy converts numbers to text and large integers to floats.
    if isinstance(value, list | tuple) and (array.dtype.kind in "US" or _has_large_floats(array)):
        return np.array(value, dtype=object)
    return array


def _has_large_floats(array: Array) -> bool:
    return array.dtype == np.float64 and bool((np.abs(array) >= MAX_EXACT_INTEGER).any())


def _check_unmasked(value: Any, name: str) -> None:
    def is_masked(item: Any) -> bool:
        return isinstance(item, np.ndarray) and hasattr(item, "mask") and bool(np.any(item.mask))

    if isinstance(value, list | tuple):
        rows = [row for row, item in enumerate(value) if is_masked(item)]
    else:
        rows = np.nonzero(np.atleast_1d(value.mask))[0].tolist() if is_masked(value) else []
    if rows:
        raise ValueError(
            f"{name} has a masked value at row {rows[0]}; fill it in, as with .filled(np.nan)"
        )


def read_table(value: Any, name: str, min_rows: int = 1) -> Table:
    """Return a sample as a table. A 1-D sample has one scalar observation per element."""
    table = None if type(value) is np.ndarray else try_read_frame(value, name)
    if table is None:
        array = to_array(value, name)
        if array.ndim == 1 and (field_names := array.dtype.names):
            fields = (read_table(array[field], f"{name}[{field!r}]", 0) for field in field_names)
            table = Table(tuple(map(_to_single_column, fields)), name, field_names)
        elif array.ndim == 1:
            table = Table.from_array(array[:, np.newaxis], name, is_1d=True)
        elif array.ndim == 2 and array.shape[1] > 0:
            table = Table.from_array(array, name)
        else:
            raise_shape_error(value, name, array.shape)
        if array.dtype.kind in "OT":
            columns = table.to_columns()
            table = table._replace(
                blocks=columns, is_1d=table.is_1d and columns[0].kind != "vector"
            )
    check_row_count(table.name, table.row_count, min_rows)
    return table


def _to_single_column(field: Table) -> Column:
    return field.to_columns()[0] if field.is_1d else Column("vector", field.to_array())


def raise_shape_error(value: Any, name: str, shape: tuple[int, ...]) -> NoReturn:
    if isinstance(value, str | bytes):
        raise TypeError(f"{name} is the text {value!r}; pass an array, a list or a DataFrame")
    remedy = (
        "flatten each observation with .reshape(len(a), -1)"
        if len(shape) > 2
        else "pass observations in rows, with at least one column"
    )
    raise ValueError(f"{name} has shape {shape}; {remedy}")


def check_row_count(name: str, row_count: int, min_rows: int) -> None:
    if row_count < min_rows:
        actual = {0: "no rows", 1: "only 1 row"}.get(row_count, f"only {row_count} rows")
        requirement = (
            "at least one is needed"
            if min_rows == 1
            else f"the unbiased estimate needs at least {min_rows}"
        )
        raise ValueError(f"{name} has {actual}, and {requirement}; observations go in rows")


def read_points(value: Any, name: str) -> Table:
    """Return evaluation points, given as a sample, one scalar, or an empty array."""
    is_scalar = np.isscalar(value) or getattr(value, "shape", None) == ()
    return read_table(np.reshape(value, 1) if is_scalar else value, name, min_rows=0)


def read_observation(value: Any, name: str, template: Table) -> Table:
    """Return one observation, given as a scalar, a vector, a labeled row or a one-row sample."""
    if hasattr(value, "keys") and getattr(value, "ndim", 1) == 1:
        labels, cells = zip(*value.items(), strict=True)
        # Labels that are not strings may be just the default index of a Series.
        is_named = all(isinstance(label, str) for label in labels)
        is_named |= set(labels) == set(template.column_names or ())
        row = np.fromiter(cells, object, len(cells))[np.newaxis]
        return read_table(row, name)._replace(column_names=labels if is_named else None)
    table = try_read_frame(value, name)
    if table is not None and not table.is_1d:
        shape: tuple[int, ...] = table.row_count, table.feature_count
    else:
        array = to_array(value, name)
        shape = array.shape
        table = read_table(array.reshape(1, -1), name) if array.size else None
    if table is None or len(shape) > 2 or (len(shape) == 2 and shape[0] != 1):
        raise ValueError(f"{name} has shape {shape}; pass a single observation")
    return table


def read_tables(samples: Mapping[str, Any], min_rows: int = 1) -> list[Table]:
    return [read_table(value, name, min_rows) for name, value in samples.items()]


def check_row_order(*tables: Table) -> None:
    """Raise ValueError if tables whose rows are matched by index may not have a fixed order."""
    if lazy_table := next((table for table in tables if table.has_unstable_order), None):
        raise ValueError(
            f"the rows of {' and '.join(table.name for table in tables)} are matched by index, but "
            f"{lazy_table.name} is a lazy frame that may return its rows in any order; call "
            ".collect() or .compute() once on the whole frame, and select both from the result"
        )


def read_paired(X: Any, Y: Any, min_rows: int = 1, y_name: str = "Y") -> tuple[Table, Table]:
    """Return two samples whose rows form pairs."""
    x, y = read_table(X, "X", min_rows), read_table(Y, y_name, min_rows)
    check_row_order(x, y)
    if x.row_count != y.row_count:
        raise ValueError(
            f"X has {x.row_count:,} rows but {y_name} has {y.row_count:,}; "
            "their rows are pairs, so they need the same number"
        )
    return x, y
