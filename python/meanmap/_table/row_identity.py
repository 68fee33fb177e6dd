"""Exact equality of rows of any type, for the Delta kernel, groups and Markov states."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from meanmap._native import core
from meanmap._table.columns import (
    Column,
    concatenate_columns,
    find_common_dtype,
    is_exact_in_float64,
    is_real,
    to_category,
)
from meanmap._table.numeric import to_finite_floats
from meanmap._table.table import Table
from meanmap._types import Array, Floats


def to_byte_rows(tables: Sequence[Table]) -> list[Array]:
    """Return contiguous arrays of one dtype, in which equal rows have equal bytes."""
    arrays = [array for table in tables if (array := table.array) is not None]
    dtype = find_common_dtype(arrays) if len(arrays) == len(tables) else None
    if dtype is not None and dtype.kind in "biuUS":
        return [np.ascontiguousarray(array, dtype) for array in arrays]
    if dtype is not None and dtype.kind == "f" and dtype.itemsize <= 8:
        return [_to_float_bits(to_finite_floats(table)) for table in tables]
    columns = zip(*map(_iter_complete_columns, tables), strict=True)
    words = [_to_words(concatenate_columns(parts)) for parts in columns]
    rows = words[0][:, np.newaxis] if len(words) == 1 else np.column_stack(words)
    return _split_by_table(rows, tables)


def compute_row_codes(tables: Sequence[Table]) -> list[Floats]:
    """Return one column per table, whose values are equal if and only if the rows are."""
    rows = np.concatenate(to_byte_rows(tables))
    return _split_by_table(core.encode_rows(rows, rows).astype(np.float64)[:, np.newaxis], tables)


def hash_rows(table: Table) -> Floats:
    """Return 52-bit row hashes as one column. Unlike row codes, they agree across chunks."""
    hashes = np.zeros(table.row_count, np.uint64)
    for column in _iter_complete_columns(table):
        if column.kind == "number" and is_exact_in_float64(column.values):
            hashes ^= _to_float_bits(column.values).view(np.uint64)
        else:
            _, codes, labels = to_category(column)
            hashes ^= np.array(list(map(_hash_label, labels.tolist())), np.uint64)[codes]
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # the SplitMix64 finalizer
            hashes = (hashes ^ (hashes >> np.uint64(30))) * np.uint64(multiplier)
    return (hashes >> np.uint64(12)).astype(np.float64)[:, np.newaxis]


def _iter_complete_columns(table: Table) -> Iterator[Column]:
    """Yield the scalar columns, raising InputError at a missing or infinite value."""
    for feature, column in enumerate(table.to_scalar_columns()):
        if (is_missing := column.find_missing()).any():
            table.raise_non_finite_error(int(is_missing.argmax()), feature)
        if column.values.dtype.kind == "f" and (is_infinite := np.isinf(column.values)).any():
            table.raise_non_finite_error(int(is_infinite.argmax()), feature, is_infinite=True)
        yield column


def _to_float_bits(values: Any) -> Array:
    """Return the bits of the values as float64. Adding zero converts -0.0 to 0.0."""
    return np.asarray(np.add(values, 0.0, dtype=np.float64, order="C")).view(np.int64)


def _to_words(column: Column) -> Array:
    """Return one int64 per row, equal if and only if the values are."""
    values = column.values
    if values.dtype.kind != "f":
        return values.astype(np.int64, copy=False)
    return _to_float_bits(values) if is_exact_in_float64(values) else to_category(column).values


def _hash_label(label: Any) -> int:
    if is_real(label) and abs(label) < 1e300 and float(label) == label:
        return int(_to_float_bits(float(label)).view(np.uint64))
    return int.from_bytes(hashlib.blake2b(repr(label).encode(), digest_size=8).digest())


def _split_by_table(rows: Array, tables: Sequence[Table]) -> list[Array]:
    return np.split(rows, np.cumsum([table.row_count for table in tables[:-1]], dtype=np.intp))
