"""Dask collections as samples with known columns and partition lengths."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np

from meanmap._table import Table, read_table
from meanmap._table.alignment import align_columns
from meanmap._table.reading import check_row_count, raise_shape_error
from meanmap._table.table import concatenate_tables
from meanmap._types import ColumnNames

_HEAD_ROWS = 8


class LazySample(NamedTuple):
    """A sample in delayed partitions of known lengths. `head` has its columns and a few rows."""

    head: Table
    partitions: Sequence[Any]
    lengths: Sequence[int]
    #: The names of all columns of an array, if `head` has only a selection of them.
    column_names: ColumnNames = None

    @property
    def row_count(self) -> int:
        return sum(self.lengths)


def read_samples(values: Mapping[str, Any], min_rows: int) -> list[LazySample]:
    samples = [_read_sample(value, name) for name, value in values.items()]
    for sample in samples:
        check_row_count(sample.head.name, sample.row_count, min_rows)
    return samples


def persist_sample(sample: LazySample) -> LazySample:
    return sample._replace(partitions=dask.persist(*sample.partitions))


def replace_heads(samples: Sequence[LazySample], heads: Sequence[Table]) -> list[LazySample]:
    return [sample._replace(head=head) for sample, head in zip(samples, heads, strict=True)]


def check_feature_counts(samples: Sequence[LazySample]) -> None:
    """Raise ValueError for arrays of different widths, with their full shapes in the message."""
    if not all(sample.head.column_names for sample in samples):
        shapes = {s.head.name: (s.row_count, s.head.feature_count) for s in samples}
        align_columns(
            [Table.from_array(np.broadcast_to(0.0, shape), name) for name, shape in shapes.items()]
        )


def _read_sample(value: Any, name: str) -> LazySample:
    if not dask.is_dask_collection(value):
        table = read_table(value, name, 0)
        partition = dask.delayed(table, traverse=False)
        return LazySample(table.take(slice(_HEAD_ROWS)), [partition], [table.row_count])
    if isinstance(value, da.Array):
        if value.ndim not in (1, 2) or value.shape[1:] == (0,):
            raise_shape_error(value, name, value.shape)
        if np.isnan(value.shape[1:]).any():
            value = value.copy().compute_chunk_sizes()
        partitions = (value.rechunk({1: -1}) if value.ndim == 2 else value).to_delayed().ravel()
        if not np.isnan(value.size) and value.dtype != object:
            head = read_table(np.empty((0, *value.shape[1:]), value.dtype), name, 0)
            return LazySample(head, partitions, value.chunks[0])
    elif hasattr(value, "to_dask_array"):
        partitions = value.to_delayed()
    else:
        raise TypeError(f"{name} is a {type(value).__name__}; pass a Dask array or DataFrame")
    tasks = [dask.delayed(_read_length_and_head)(partition, name) for partition in partitions]
    lengths, heads = zip(*dask.compute(*tasks), strict=True)
    head = concatenate_tables(
        align_columns([head for head in heads if head.row_count][:8] or heads[:1])
    )
    return LazySample(head, partitions, lengths)


def _read_length_and_head(partition: Any, name: str) -> tuple[int, Table]:
    table = read_table(partition, name, 0)
    return table.row_count, table.take(slice(_HEAD_ROWS)).copy()
