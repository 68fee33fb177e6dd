"""The chunk interfaces of the test pipeline, implemented on Dask partitions."""

from collections.abc import Callable
from functools import partial
from typing import cast

from meanmap._native import core
from meanmap._table import Table
from meanmap._table.chunks import SUBSAMPLE_ROWS, ChunkedArray, ChunkedTable, sum_over_chunks
from meanmap._types import Rows
from meanmap.distributed._blocks import (
    fetch_rows,
    get_max_block_rows,
    read_partitions,
    split_into_blocks,
)
from meanmap.distributed._reductions import sum_blocks, sum_pairs
from meanmap.distributed._samples import LazySample

type _Transform = Callable[[Table], Rows]


class DaskTable(ChunkedTable):
    def __init__(self, sample: LazySample) -> None:
        self._sample, self.row_count = sample, sample.row_count
        indices = core.sample_stratified_indices(self.row_count, SUBSAMPLE_ROWS)
        self.local_table = fetch_rows(sample, indices)

    def encode(self, transform: _Transform) -> ChunkedArray:
        return _DaskArray(self._sample, transform)


class _DaskArray(ChunkedArray):
    def __init__(self, sample: LazySample, transform: _Transform) -> None:
        self._sample, self._transform = sample, transform
        self.row_count, self.name = sample.row_count, sample.head.name

    def sum_chunks[T](self, function: Callable[[Rows, int], T]) -> T:
        tables = [block.table for block in read_partitions(self._sample) if block.row_count]
        return cast(T, sum_blocks(partial(_apply_to_block, function, self._transform), tables))

    def sum_chunk_pairs[T](self, other: ChunkedArray | None, function: Callable[..., T]) -> T:
        samples = [array._sample for array in (self, other) if isinstance(array, _DaskArray)]
        blocks = split_into_blocks(samples, get_max_block_rows(samples))
        total = sum_pairs(
            partial(_apply_to_pair, function, self._transform),
            [block.table for block in blocks],
            lambda i, j: len(samples) == 1 or blocks[i].sample_index != blocks[j].sample_index,
        )
        return cast(T, total)


def _apply_to_block[T](
    function: Callable[[Rows, int], T], transform: _Transform, table: Table
) -> T:
    return sum_over_chunks(function, transform(table), table.first_row)


def _apply_to_pair[T](
    function: Callable[..., T], transform: _Transform, a: Table, b: Table | None
) -> T:
    second = (None, 0) if b is None else (transform(b), b.first_row)
    return function(transform(a), a.first_row, *second)
