"""Typed columns: each row holds a number, a category, a vector, a time, or a missing value."""

import datetime
import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from decimal import Decimal
from itertools import count
from numbers import Complex, Integral, Number, Real
from typing import Any, Literal, NamedTuple

import numpy as np

from meanmap._native import core
from meanmap._types import Array

type ColumnKind = Literal["number", "category", "vector", "time", "array"]
#: Larger integers are not all representable as float64.
MAX_EXACT_INTEGER = 2**53
_NO_CATEGORIES = np.empty(0, object)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
#: A time of day, or a duration as Python and pandas print it.
_DURATION = re.compile(r"(?:(-?\d{1,6}) days?,? \+?)?(\d{1,6}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")


class Column(NamedTuple):
    """A missing value is NaN in numbers and vectors, NaT in times, and −1 in categories.

    The kind "array" is a block of adjacent columns that share one 2-D array of any dtype. It occurs
    only in `Table.blocks`.
    """

    kind: ColumnKind
    #: Of shape (rows, width) for vectors and arrays. Categories store indices into `categories`.
    values: Array
    categories: Array = _NO_CATEGORIES

    @property
    def width(self) -> int:
        return int(self.values.shape[1]) if self.values.ndim == 2 else 1

    def find_missing(self) -> Array:
        """Return a mask of the rows with a missing value."""
        if self.kind == "category":
            return self.values < 0
        is_missing: Array = self.values != self.values
        return np.asarray(is_missing.any(axis=1)) if self.kind == "vector" else is_missing

    def decode(self) -> Array:
        """Return the cell values, with None for a missing category."""
        if self.kind != "category":
            return self.values
        return np.asarray(np.append(self.categories, make_object_array([None]))[self.values])

    def count_categories(self) -> Array:
        """Return the number of rows in each category."""
        return np.bincount(self.values + 1, minlength=len(self.categories) + 1)[1:]

    def split_vector(self) -> list[Column]:
        """Return one number column per vector entry, or this column if it is scalar."""
        return [Column("number", x) for x in self.values.T] if self.kind == "vector" else [self]


def make_object_array(items: Sequence[object]) -> Array:
    return np.fromiter(items, object, len(items))


def is_missing(value: Any) -> bool:
    """Return whether a Python object is None, NaN, NaT or pandas' NA."""
    equals_itself = value == value
    return value is None or not isinstance(equals_itself, bool | np.bool_) or not equals_itself


def is_real(value: object) -> bool:
    is_complex = isinstance(value, Complex) and not isinstance(value, Real)
    return isinstance(value, Number | np.bool_) and not is_complex


def is_exact_in_float64(values: Array) -> bool:
    """Return whether distinct values stay distinct when cast to float64."""
    if values.dtype.kind in "iu" and values.size:
        return bool(values.min() >= -MAX_EXACT_INTEGER and values.max() <= MAX_EXACT_INTEGER)
    return values.dtype.kind != "f" or values.itemsize <= 8


def find_common_dtype(arrays: Sequence[Array]) -> np.dtype[Any] | None:
    """Return the dtype that holds the values of all arrays without loss, if there is one."""
    nonempty = [values for values in arrays if values.size] or arrays[:1]
    kinds = {values.dtype.kind for values in nonempty}
    if not (kinds <= set("biuf") or kinds in ({"U"}, {"S"}, {"M"}, {"m"})):
        return None
    common = np.result_type(*{values.dtype for values in nonempty}).newbyteorder("=")
    is_lossy = common.kind == "f" and not all(
        is_exact_in_float64(values) for values in nonempty if values.dtype.kind != "f"
    )
    return None if is_lossy else common


def make_column(cells: Array) -> Column:
    """Convert a 1-D array of any dtype. Raises ValueError for cells of no supported kind."""
    if cells.dtype.kind in "biuf":
        return Column("number", cells)
    if cells.dtype.kind in "Mm":
        return Column("time", cells)
    if cells.dtype.kind in "US":
        return _factorize_bytes(cells)
    # Variable-width strings and all other dtypes are compared by Python's equality.
    cells = cells.astype(object, copy=False)
    first = next((cell for cell in cells if np.ndim(cell) or not is_missing(cell)), None)
    if isinstance(first, list | np.ndarray):
        return _stack_vectors(cells)
    return infer_column_type(_factorize_objects(cells))


def make_category_column(codes: Array, categories: Sequence[object]) -> Column:
    """Return the column categories[codes], merging equal categories and dropping missing ones."""
    merged: dict[Hashable, int] = defaultdict(count().__next__)
    new_codes = [
        merged[label] if type(label) is str or not is_missing(label) else -1 for label in categories
    ]
    if len(merged) < len(categories):
        codes = np.array([*new_codes, -1])[codes]
    return Column("category", codes, make_object_array(list(merged)))


def to_category(column: Column) -> Column:
    if column.kind == "category":
        return column
    values = column.values
    return _factorize_bytes(
        values.astype(f"{values.dtype.kind}8[us]") if column.kind == "time" else values
    )


def _factorize_bytes(cells: Array) -> Column:
    rows = np.ascontiguousarray(cells)[:, np.newaxis]
    first_indices = core.encode_rows(rows, rows)
    is_first = first_indices == np.arange(len(first_indices))
    return make_category_column((np.cumsum(is_first) - 1)[first_indices], cells[is_first].tolist())


def _factorize_objects(cells: Array) -> Column:
    # Labels are usually many references to a few objects, which are matched by address first.
    rows = np.ascontiguousarray(cells)[:, np.newaxis]
    subsample = rows[:: len(rows) // 4096 + 1].copy()
    codes = core.encode_rows(subsample, rows)
    unmatched = np.flatnonzero(codes < 0)
    codes[unmatched] = len(subsample) + np.arange(len(unmatched))
    try:
        return make_category_column(codes, [*subsample[:, 0], *cells[unmatched]])
    except TypeError as error:
        raise ValueError(f"objects that are neither numbers, text nor times ({error})") from error


def infer_column_type(column: Column) -> Column:
    """Convert a category column of Python objects to numbers or times, if all of them are."""
    labels, codes = column.categories.tolist(), column.values
    if all(map(is_real, labels)):
        labels = [int(x) if isinstance(x, Decimal) and _is_large_integer(x) else x for x in labels]
        column = column._replace(categories=make_object_array(labels))
        integers = [label for label in labels if isinstance(label, Integral | np.bool_)]
        largest = max((abs(int(label)) for label in integers), default=0)
        if labels and len(integers) == len(labels) and largest < 2**63 and codes.min() >= 0:
            return Column("number", np.array(labels)[codes])
        if largest <= MAX_EXACT_INTEGER:
            return Column("number", np.array([*labels, np.nan], np.float64)[codes])
    if all(isinstance(label, datetime.time) for label in labels):
        labels = [parse_time_text(label.replace(tzinfo=None)) for label in labels]
    for types, dtype in (
        (datetime.date | np.datetime64, "M8"),
        (datetime.timedelta | np.timedelta64, "m8"),
    ):
        if all(isinstance(label, types) for label in labels):
            times = np.array(list(map(_to_numpy_time, labels)), dtype)
            return Column("time", np.append(times, np.array("NaT", times.dtype))[codes])
    return column


def _is_large_integer(value: Decimal) -> bool:
    return MAX_EXACT_INTEGER < abs(value) < 2**128 and value == int(value)


def parse_time_text(label: object) -> Any:
    """Return an ISO 8601 date with dashes as a datetime, h:mm[:ss] as a timedelta, or else None."""
    if match := _DURATION.fullmatch(text := str(label)):
        days, hours, minutes, seconds = map(float, match.groups("0"))
        return datetime.timedelta(days, seconds, hours=hours, minutes=minutes)
    try:
        time = _ISO_DATE.match(text) and datetime.datetime.fromisoformat(text)
    except ValueError:
        return None
    return time and _to_numpy_time(time)


def _to_numpy_time(time: Any) -> Any:
    if hasattr(time, "asm8"):  # pandas' scalars have nanosecond resolution
        return time.asm8
    has_timezone = getattr(time, "tzinfo", None) is not None
    return time.astimezone(datetime.UTC).replace(tzinfo=None) if has_timezone else time


def _stack_vectors(cells: Array) -> Column:
    is_present = np.array([isinstance(cell, list | tuple | np.ndarray) for cell in cells])
    if not all(map(is_missing, cells[~is_present])):
        raise ValueError("both lists and single values")
    rows = cells[is_present].tolist()
    check_vector_lengths(np.array(list(map(len, rows))))
    values = np.array(rows)
    if values.dtype == object and all(is_real(x) or x is None for x in values.flat):
        values = values.astype(np.float64)
    return make_vector_column(values, is_present)


def check_vector_lengths(lengths: Array) -> None:
    if lengths.min() != lengths.max() or lengths[0] == 0:
        raise ValueError(f"lists of {lengths.min()} to {lengths.max()} values")


def make_vector_column(values: Array, is_present: Array) -> Column:
    """Return a column with `values` in the rows where `is_present`, and NaN in the others."""
    if values.ndim != 2 or values.dtype.kind not in "biuf":
        raise ValueError("lists of something other than numbers")
    if len(values) < len(is_present):
        padded = np.full((len(is_present), values.shape[1]), np.nan, np.result_type(values, "f4"))
        padded[is_present] = values
        values = padded
    return Column("vector", values)


def concatenate_columns(columns: Sequence[Column]) -> Column:
    """Concatenate the rows of columns. Columns of different kinds give a category column."""
    columns = [column for column in columns if len(column.values)] or columns[:1]
    if len(columns) == 1:
        return columns[0]
    if len(kinds := {column.kind for column in columns}) == 1 and "category" not in kinds:
        arrays = [column.values for column in columns]
        if (dtype := find_common_dtype(arrays)) is not None or "vector" in kinds:
            return Column(columns[0].kind, np.concatenate(arrays, dtype=dtype))
    elif kinds & {"vector", "time"}:
        # A column whose values are all missing takes the kind of the others.
        typed = [column for column in columns if not column.find_missing().all()]
        if len({column.kind for column in typed}) == 1 and typed[0].kind in ("vector", "time"):
            template = typed[0]
            return concatenate_columns(
                [
                    c if c.kind == template.kind else make_missing_column(template, len(c.values))
                    for c in columns
                ]
            )
        if "vector" in kinds:
            raise ValueError("a column has lists in some rows and single values in others")
    parts = list(map(to_category, columns))
    if {type(label) for part in parts for label in part.categories[:1]} >= {str, bytes}:
        raise ValueError("labels are bytes in one sample and text in another; decode the bytes")
    merged: dict[Hashable, int] = defaultdict(count().__next__)
    codes = [
        np.array([*map(merged.__getitem__, part.categories.tolist()), -1])[part.values]
        for part in parts
    ]
    return Column("category", np.concatenate(codes), make_object_array(list(merged)))


def make_missing_column(template: Column, row_count: int) -> Column:
    shape = row_count, *template.values.shape[1:]
    if template.kind == "time":
        return Column("time", np.full(shape, "NaT", template.values.dtype))
    return Column(template.kind, np.full(shape, np.nan, np.float32))
