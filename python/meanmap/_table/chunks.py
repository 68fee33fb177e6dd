"""Samples that are processed in chunks of rows. `meanmap.distributed` implements them on Dask."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from typing import Any

from meanmap._native import core
from meanmap._table.table import Table
from meanmap._types import Rows

#: Preprocessors are fitted on about this many rows at most.
SUBSAMPLE_ROWS = 8192
#: A chunk holds about this many values, which bounds the memory of its features.
_CHUNK_VALUES = 2**19


def subsample_rows(tables: Sequence[Table]) -> list[Table]:
    """Return a stratified subsample of each table, with about SUBSAMPLE_ROWS rows in total."""
    total = sum(table.row_count for table in tables)
    if total <= SUBSAMPLE_ROWS:
        return list(tables)
    return [
        t.take_numbered(
            core.sample_stratified_indices(
                t.row_count, max(2, t.row_count * SUBSAMPLE_ROWS // total)
            )
        )
        for t in tables
    ]


class ChunkedArray(ABC):
    """An encoded sample."""

    row_count: int
    name: str
    #: All rows, if they are in memory.
    rows: Rows | None = None

    @abstractmethod
    def sum_chunks[T](self, function: Callable[[Rows, int], T]) -> T:
        """Return the `add_results` sum of function(chunk, index of its first row)."""

    def sum_chunk_pairs[T](self, other: ChunkedArray | None, function: Callable[..., T]) -> T:
        """Return the sum of function(a, first row of a, b, first row of b) over pairs of chunks.

        Without `other`, the pairs are the unordered ones within this sample, and b is None where
        a chunk is paired with itself.
        """
        return function(self.rows, 0, other and other.rows, 0)


class ChunkedTable(ABC):
    """A sample whose columns are aligned with the other samples of the call."""

    row_count: int
    #: All rows or, if those are not in memory, a subsample in the original order.
    local_table: Table

    @cached_property
    def subsample(self) -> Table:
        return subsample_rows([self.local_table])[0]

    @property
    def is_local(self) -> bool:
        return self.local_table.row_count == self.row_count

    @abstractmethod
    def encode(self, transform: Callable[[Table], Rows]) -> ChunkedArray: ...


class LocalTable(ChunkedTable):
    def __init__(self, table: Table) -> None:
        self.row_count, self.local_table = table.row_count, table

    def encode(self, transform: Callable[[Table], Rows]) -> ChunkedArray:
        return _LocalArray(transform(self.local_table), self.local_table.name)


class _LocalArray(ChunkedArray):
    rows: Rows

    def __init__(self, rows: Rows, name: str) -> None:
        self.row_count, self.name, self.rows = len(rows), name, rows

    def sum_chunks[T](self, function: Callable[[Rows, int], T]) -> T:
        return sum_over_chunks(function, self.rows, 0)


def sum_over_chunks[T](function: Callable[[Rows, int], T], rows: Rows, first_row: int) -> T:
    size = max(_CHUNK_VALUES // rows.shape[1], 2**15)
    starts = range(0, len(rows), size)
    return reduce(add_results, (function(rows[k : k + size], first_row + k) for k in starts))


def add_results(first: Any, second: Any) -> Any:
    """Add tuples field by field. Arrays are summed, lists are joined, and None stays None."""
    if isinstance(first, tuple):
        return getattr(type(first), "_make", tuple)(map(add_results, first, second, strict=True))
    return None if first is None else first + second
