"""The MMD matrix of Dask collections, from kernel sums over pairs of blocks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from meanmap._kernels.inputs import (
    KernelInputs,
    align_tables,
    check_kernel,
    extract_features,
    prepare_inputs,
    resolve_for_chunks,
)
from meanmap._native import core
from meanmap._native.records import KernelSpec
from meanmap._native.system import check_pair_count
from meanmap._table import Table
from meanmap._table.table import concatenate_tables, find_feature_names
from meanmap._types import Floats, KernelFunction
from meanmap._validation import check_boolean
from meanmap.distances import (
    PAIR_LIMIT_REMEDY,
    convert_to_distances,
    count_matrix_pairs,
    may_use_expansion,
)
from meanmap.distributed._blocks import (
    Block,
    fetch_pilot,
    get_max_block_rows,
    read_partitions,
    split_into_blocks,
)
from meanmap.distributed._reductions import sum_pairs
from meanmap.distributed._samples import (
    LazySample,
    check_feature_counts,
    read_samples,
    replace_heads,
)
from meanmap.kernels import Kernel

#: A few large blocks leave workers idle, so they must reduce the arithmetic by this factor.
_MIN_EXPANSION_SPEEDUP = 16

#: The index of the first sample, and one block from each of some consecutive samples.
type _BlockGroup = tuple[int, list[Table]]


class _PartialSums(NamedTuple):
    """One task's sums, with the index of the first sample in each of its two block groups."""

    first_index: int
    second_index: int
    within: Floats
    cross: Floats


@dataclass(frozen=True)
class _KernelSumTask:
    """Runs on the workers, each of which loads the native variant for its CPU."""

    kernel: Kernel
    #: Created on the client, since all tasks must take dot products from the same origin.
    specs: list[KernelSpec]
    is_float32: bool
    biased: bool
    is_symmetric: bool

    def __call__(self, first: _BlockGroup, second: _BlockGroup | None) -> list[_PartialSums]:
        (i, tables), (j, other_tables) = first, second or (first[0], [])
        features = extract_features(self.kernel, tables + other_tables)
        x, y = features[: len(tables)], features[len(tables) :]
        if y or self.is_symmetric:
            sums = core.compute_kernel_sums(self.specs, x, y, self.biased, self.is_float32)
            return [_PartialSums(i, j, *sums)]
        within = [
            core.compute_kernel_sums(self.specs, [rows], [], self.biased, self.is_float32)[0]
            for rows in x
        ]
        return [_PartialSums(i, j, np.concatenate(within), np.empty((0, 0)))]


def compute_mmd_matrix(
    values: Mapping[str, Any],
    row_count: int,
    kernel_fn: KernelFunction | None,
    biased: bool,
    squared: bool,
) -> Floats:
    """Compare the first `row_count` samples with the others or, if there are none, pairwise."""
    biased, squared = check_boolean(biased, "biased"), check_boolean(squared, "squared")
    samples = read_samples(values, 1 if biased else 2)
    kernel = check_kernel(kernel_fn, samples[0].head.feature_count, "kernel_fn")
    samples = _align_samples(samples, kernel)
    pair_count = count_matrix_pairs(kernel, [sample.row_count for sample in samples], row_count)
    tiled_fraction = _estimate_tiled_fraction(samples, kernel, pair_count)
    check_pair_count(tiled_fraction * pair_count, PAIR_LIMIT_REMEDY)

    max_rows = get_max_block_rows(samples, tiled_fraction * _MIN_EXPANSION_SPEEDUP < 1)
    blocks = split_into_blocks(samples, max_rows, kernel)
    pilot = _resolve_on_pilot(kernel, blocks, samples[0].head.feature_count)
    is_float32 = all(c.values.dtype in ("f2", "f4") for s in samples for c in s.head.to_columns())
    is_symmetric = row_count == len(samples)
    specs = pilot.make_specs(centered=True)
    groups = _group_blocks(blocks, row_count, max_rows)

    def includes_pair(i: int, j: int) -> bool:
        a, b = groups[i][0], groups[j][0]
        return is_symmetric or a == b or a < row_count <= b

    task = _KernelSumTask(pilot.kernel, specs, is_float32, biased, is_symmetric)
    partial_sums = sum_pairs(task, groups, includes_pair)
    matrix = _assemble_matrix(partial_sums, len(samples), row_count, biased)
    return matrix if squared else convert_to_distances(matrix)


def _align_samples(samples: Sequence[LazySample], kernel: Kernel) -> list[LazySample]:
    check_feature_counts(samples)
    heads, _ = align_tables(kernel, [sample.head for sample in samples])
    if names := find_feature_names(heads):
        heads = [head if head.column_names else head._replace(column_names=names) for head in heads]
    return replace_heads(samples, heads)


def _resolve_on_pilot(kernel: Kernel, blocks: Sequence[Block], feature_count: int) -> KernelInputs:
    """Return the kernel resolved on a pilot sample of the blocks, and that sample's features."""
    tables = fetch_pilot(blocks[:1] if kernel.resolved else blocks, feature_count)
    pilot = [concatenate_tables(tables)]
    # The kernel gains missing indicators that the pilot may lack, so the pilot is encoded again.
    return prepare_inputs(resolve_for_chunks(kernel, pilot), pilot)


def _estimate_tiled_fraction(
    samples: Sequence[LazySample], kernel: Kernel, pair_count: float
) -> float:
    """Estimate, from the first partition, the fraction of pairs outside the Gaussian expansion."""
    total = sum(sample.row_count for sample in samples)
    feature_count = samples[0].head.feature_count
    if total <= get_max_block_rows(samples) or not may_use_expansion(kernel, feature_count):
        return 1
    first = next(block for block in read_partitions(samples[0]) if block.row_count)
    pilot = _resolve_on_pilot(kernel, [first], feature_count)
    pilot_pair_count = pair_count * len(pilot.features[0]) / total / _MIN_EXPANSION_SPEEDUP
    return core.estimate_tiled_fraction(pilot.make_specs(), pilot.features, pilot_pair_count)


def _group_blocks(blocks: Sequence[Block], row_count: int, max_rows: int) -> list[_BlockGroup]:
    """Group consecutive single-block samples on the same axis of the matrix."""
    split_samples = {block.sample_index for block in blocks if block.begin > 0}
    groups: list[_BlockGroup] = []
    capacity = 0
    for block in blocks:
        is_split = block.sample_index in split_samples
        if block.row_count > capacity or is_split or block.sample_index == row_count:
            groups.append((block.sample_index, []))
            capacity = 0 if is_split else max_rows
        groups[-1][1].append(block.table)
        capacity -= block.row_count
    return groups


def _assemble_matrix(
    partial_sums: Sequence[_PartialSums], sample_count: int, row_count: int, biased: bool
) -> Floats:
    """Return the MMD² matrix. A row of `within` is a sample's row count, pair sum and trace."""
    is_symmetric = row_count == sample_count
    offset = 0 if is_symmetric else row_count
    within, cross = np.zeros((sample_count, 3)), np.zeros((row_count, sample_count - offset))
    for i, j, task_within, task_cross in partial_sums:
        within[i : i + len(task_within)] += task_within
        if i == j and len(task_within) == 0:  # two blocks of one sample
            within[i, 1] += task_cross.item()
        elif task_cross.size:
            cross[i:, j - offset :][: len(task_cross), : task_cross.shape[1]] += task_cross
    matrix = core.compute_mmd_from_sums(within[:row_count], within[offset:], cross, biased)
    if is_symmetric:
        matrix = np.triu(matrix, 1)
        matrix += matrix.T
    return matrix
