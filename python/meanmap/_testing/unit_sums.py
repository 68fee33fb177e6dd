"""The sums over one sample's resampling units, accumulated chunk by chunk."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from meanmap._native import core
from meanmap._native.records import BlockTotals, Landmarks, UnitAssignment, UnitRows, UnitSums
from meanmap._preprocessing.preprocessor import pad_features
from meanmap._table.chunks import ChunkedArray
from meanmap._testing.statistics import DefaultStatistics, KernelStatistics
from meanmap._types import Array, Floats, Rows

#: For each kernel group, the sums of kernel values between the rows of each pair of units.
type PairSums = tuple[Floats, ...]


class UnitAccumulator(NamedTuple):
    """Computes the sums of one chunk. It is sent to Dask's workers."""

    statistics: DefaultStatistics | KernelStatistics
    assignment: UnitAssignment
    #: One entry per kernel group for a linear-time test, and none for a test over all pairs.
    landmarks: Sequence[Landmarks]

    def accumulate(
        self, keep_rows: bool, chunk: Rows, first_row: int
    ) -> tuple[UnitSums, list[UnitRows]]:
        """Return the chunk's sums and, if `keep_rows`, the rows whose pairs are all evaluated."""
        features, bins = self.statistics.extract_features(chunk, bool(self.landmarks))
        units, subset = core.assign_units(self.assignment, first_row, len(chunk))
        rows = UnitRows(features, units, self.assignment.movable_units + 1)
        sums = core.accumulate_unit_sums(rows, bins, self.landmarks, subset)
        if self.landmarks:
            rows = rows._replace(features=[x[subset] for x in features], units=units[subset])
        return sums, [rows] if keep_rows else []

    def read_unit_rows(self, chunk: Rows, first_row: int) -> UnitRows:
        features, _ = self.statistics.extract_features(chunk, use_float32=False)
        units, _ = core.assign_units(self.assignment, first_row, len(chunk))
        return UnitRows(features, units, self.assignment.movable_units + 1)

    def sum_pairs(self, a: UnitRows, b: UnitRows | None, is_within: bool) -> PairSums:
        groups = self.statistics.kernel_groups
        return core.compute_pair_sums(groups, a, b, is_within, bool(self.landmarks))

    def sum_chunk_pair(
        self, other: UnitAccumulator | None, a: Rows, a_start: int, b: Rows | None, b_start: int
    ) -> PairSums:
        b_rows = None if b is None else (other or self).read_unit_rows(b, b_start)
        return self.sum_pairs(self.read_unit_rows(a, a_start), b_rows, other is None)


class SampleSums:
    """One sample under one unit assignment. A reference's sums serve many batches."""

    def __init__(self, sample: ChunkedArray, accumulator: UnitAccumulator) -> None:
        self._sample, self._accumulator = sample, accumulator
        # Only an exact test of a distributed sample has too many paired rows to hold locally.
        keep_rows = sample.rows is not None or bool(accumulator.landmarks)
        self.unit_sums, chunks = sample.sum_chunks(partial(accumulator.accumulate, keep_rows))
        self._paired_rows = _concatenate_unit_rows(chunks) if chunks else None
        self._totals: tuple[Array, list[BlockTotals]] | None = None

    def sum_pairs(self, other: SampleSums | None) -> PairSums:
        """Return the pair sums between this sample and `other`, or else within this sample."""
        accumulator, a = self._accumulator, self._paired_rows
        if a is None:
            function = partial(accumulator.sum_chunk_pair, other._accumulator if other else None)
            return self._sample.sum_chunk_pairs(other._sample if other else None, function)
        if b := other._paired_rows if other else None:
            widths = [features.shape[1] for features in a.features]
            b = b._replace(features=list(map(pad_features, b.features, widths, strict=True)))
        return accumulator.sum_pairs(a, b, other is None)

    @cached_property
    def within_sums(self) -> PairSums:
        return self.sum_pairs(None)

    def get_within_totals(self, permutations: Array) -> list[BlockTotals]:
        """Return the reference's contribution to each resample, cached for the last draw."""
        if self._totals is None or self._totals[0] is not permutations:
            groups = self._accumulator.statistics.kernel_groups
            totals = core.compute_reference_totals(groups, self.within_sums, permutations)
            self._totals = permutations, totals
        return self._totals[1]


def _concatenate_unit_rows(chunks: Sequence[UnitRows]) -> UnitRows:
    if len(chunks) == 1:
        return chunks[0]
    features = [np.concatenate(x) for x in zip(*(c.features for c in chunks), strict=True)]
    return UnitRows(features, np.concatenate([c.units for c in chunks]), chunks[0].unit_count)
