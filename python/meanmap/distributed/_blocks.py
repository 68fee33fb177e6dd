"""Samples as delayed, validated blocks of rows, and the fetching of rows to the client."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import dask
import numpy as np

from meanmap._kernels.inputs import extract_features
from meanmap._native import core
from meanmap._table import Table, read_table
from meanmap._table.alignment import align_columns, find_columns
from meanmap._table.row_identity import to_byte_rows
from meanmap._table.table import concatenate_tables
from meanmap._types import ColumnNames, Indices
from meanmap._validation import check_integer
from meanmap.distributed._samples import LazySample
from meanmap.kernels import Kernel
from meanmap.tabular import Tabular

#: A pair of blocks of this size takes long enough to amortize the scheduler's cost per task.
_MIN_BLOCK_ROWS = 7680
_MAX_BLOCK_BYTES = 2**27
_TARGET_BLOCK_COUNT = 64
#: The size of the pilot sample that resolves a kernel. Wider rows give a smaller one.
_PILOT_ROW_RANGE = (2048, 8192)


class Block(NamedTuple):
    """Rows [begin, end) of one sample. `table` is a delayed Table."""

    sample_index: int
    begin: int
    end: int
    table: Any

    @property
    def row_count(self) -> int:
        return self.end - self.begin


def get_max_block_rows(samples: Sequence[LazySample], is_linear_time: bool = False) -> int:
    """Return the maximum row count of a block.

    If a pair of blocks takes linear time, the total work is proportional to the block count.
    """
    if (configured := dask.config.get("meanmap.block-rows", None)) is not None:
        return check_integer(configured, "the Dask setting meanmap.block-rows")
    total = sum(sample.row_count for sample in samples)
    target = total if is_linear_time else max(_MIN_BLOCK_ROWS, total // _TARGET_BLOCK_COUNT)
    return min(target, max(_MAX_BLOCK_BYTES // (8 * samples[0].head.feature_count), 240))


def read_partitions(sample: LazySample, sample_index: int = 0) -> list[Block]:
    """Return one block per partition, validated against its length and the head's columns."""
    head, read = dask.delayed(sample.head, traverse=False), dask.delayed(_read_partition)
    spans = pairwise(accumulate(sample.lengths, initial=0))
    return [
        Block(sample_index, begin, end, read(part, head, sample.column_names, k, begin, end))
        for k, (part, (begin, end)) in enumerate(zip(sample.partitions, spans, strict=True))
    ]


def _read_partition(
    partition: Any, head: Table, column_names: ColumnNames, index: int, begin: int, end: int
) -> Table:
    table = read_table(partition, f"block {index} of {head.name}", 0)
    if table.row_count != end - begin:
        raise ValueError(
            f"{table.name} has {table.row_count:,} rows where {end - begin:,} were expected; "
            "correct the declared chunks or, if the blocks are random, persist them so that they "
            "stay the same"
        )
    table = table._replace(column_names=table.column_names or column_names)
    if head.column_names and table.column_names:
        table = table.select(find_columns(table, head.column_names))
    table = align_columns([head, table])[1]
    return table._replace(
        name=head.name, column_names=table.column_names or head.column_names, first_row=begin
    )


def split_into_blocks(
    samples: Sequence[LazySample], max_rows: int, kernel: Kernel | None = None
) -> list[Block]:
    """Split each sample into blocks of equal size, independently of its partitions."""
    blocks, delayed_kernel = [], dask.delayed(kernel, traverse=False)
    for sample_index, sample in enumerate(samples):
        partitions = read_partitions(sample, sample_index)
        count = -(-sample.row_count // max_rows)
        for begin, end in pairwise(sample.row_count * k // count for k in range(count + 1)):
            slices = [
                part.table
                if begin <= part.begin and part.end <= end
                else dask.delayed(Table.take)(
                    part.table, slice(max(begin - part.begin, 0), end - part.begin)
                )
                for part in partitions
                if max(begin, part.begin) < min(end, part.end)
                or begin <= part.begin == part.end <= end
            ]
            table = dask.delayed(_assemble_block)(slices, begin, delayed_kernel)
            blocks.append(Block(sample_index, begin, end, table))
    return blocks


def _assemble_block(slices: list[Table], first_row: int, kernel: Kernel | None) -> Table:
    """Concatenate the slices. For a numeric kernel, convert them once for all block pairs."""
    table = concatenate_tables(align_columns(slices))._replace(first_row=first_row)
    if kernel is None or isinstance(kernel, Tabular):
        return table
    if kernel.compares_labels:
        to_byte_rows([table])  # Raises for an invalid label, with its row index in the sample.
        return table
    return table._replace(column_names=table.feature_names).with_array(
        extract_features(kernel, [table])[0]
    )


def fetch_pilot(blocks: Sequence[Block], feature_count: int) -> list[Table]:
    """Fetch a bounded subsample of the pooled rows, which is independent of the block sizes."""
    max_rows = np.clip(_MAX_BLOCK_BYTES // (16 * feature_count), *_PILOT_ROW_RANGE)
    total = sum(block.row_count for block in blocks)
    return _fetch_from_blocks(blocks, core.sample_stratified_indices(total, max_rows))


def fetch_rows(sample: LazySample, indices: Indices | None = None) -> Table:
    """Fetch the rows at ascending `indices`, by default all."""
    rows = np.arange(sample.row_count) if indices is None else indices
    table = concatenate_tables(align_columns(_fetch_from_blocks(read_partitions(sample), rows)))
    return table._replace(first_row=0, row_numbers=indices)


def _fetch_from_blocks(blocks: Sequence[Block], indices: Indices) -> list[Table]:
    ends = np.cumsum([block.row_count for block in blocks])
    indices_by_block = np.split(indices, np.searchsorted(indices, ends[:-1]))
    tasks = [
        dask.delayed(Table.take_numbered)(block.table, block_indices - (end - block.row_count))
        for block, block_indices, end in zip(blocks, indices_by_block, ends, strict=True)
        if len(block_indices)
    ]
    return list(dask.compute(*tasks))
