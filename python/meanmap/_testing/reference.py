"""A fitted reference sample, against which batches are tested one at a time."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from operator import attrgetter

import numpy as np

from meanmap._native import core
from meanmap._native.records import (
    ColumnStatistics,
    DependenceMode,
    Landmarks,
    ResamplingPlan,
    UnitCounts,
)
from meanmap._table import Table
from meanmap._table.table import concatenate_tables, find_feature_names
from meanmap._testing.attribution import SortedColumns, find_changes
from meanmap._testing.config import CONFIRMATION_PVALUE, LANDMARK_COUNT, TestConfig
from meanmap._testing.effect_size import EffectSizeEstimator
from meanmap._testing.encoders import EncodedSample, KernelEncoder
from meanmap._testing.statistics import DefaultStatistics, KernelStatistics
from meanmap._testing.unit_sums import SampleSums, UnitAccumulator
from meanmap._types import Array, Floats, Indices, Rows
from meanmap.results import MMDTestResult


class ReferenceModel:
    """The statistics fitted to a pilot sample, and the cached sums of the reference."""

    def __init__(
        self,
        config: TestConfig,
        reference: EncodedSample,
        effect_size: EffectSizeEstimator,
        pilots: Sequence[Table],
        pooled_batch: EncodedSample | None = None,
    ) -> None:
        """`pilots` are drawn from the reference and `pooled_batch`, or else held out from it."""
        self._config, self._reference, self._effect_size = config, reference, effect_size
        self._pilots = pilots
        self._held_out_rows = 0 if pooled_batch else pilots[0].row_count
        samples = [reference, pooled_batch or reference]
        names = find_feature_names(sample.table.local_table for sample in samples)
        self._statistics: DefaultStatistics | KernelStatistics
        if isinstance(encoder := reference.encoder, KernelEncoder):
            head = pilots[0].take(slice(64))
            self._statistics = KernelStatistics(encoder, head, names, config.is_kernel_list)
        else:
            has_missing = samples[0].has_missing | samples[1].has_missing
            self._statistics = DefaultStatistics.fit(
                encoder.ordinal_encoder, self._pilot, self._pilot_statistics, has_missing, names
            )
        self._reference_sums: dict[Hashable, SampleSums] = {}
        self._permutations: dict[Hashable, Array] = {}

    def compare_batch(
        self, batch: EncodedSample, groups: Sequence[Indices] | None = None
    ) -> MMDTestResult:
        """Choose a resampling plan and run it. `groups` has the group codes of both samples."""
        config, row_counts = self._config, (self._reference.row_count, batch.row_count)
        if groups:
            rng = np.random.default_rng(config.seed)
            return self._run(batch, core.plan_groups(groups[0], groups[1], config.subset_rows, rng))
        row_plan = core.plan_rows(*row_counts, config.subset_rows, config.seed, self._held_out_rows)
        if config.dependence is DependenceMode.NONE:
            return self._run(batch, row_plan)

        moments = [self._reference_moments, self._compute_serial_moments(batch)]
        category_counts = self._statistics.category_counts
        dependence = core.detect_serial_dependence(moments, row_counts, category_counts)
        plan = None
        if dependence.is_serial or config.dependence is DependenceMode.SERIAL:
            plan = core.plan_series(*row_counts, config.subset_rows, dependence.block_length)
        result = self._run(batch, plan or row_plan)

        # Windows of a periodic table vary less than random draws from it. So a short sample with
        # no serial dependence of its own must also be significant under row permutations.
        uses_shifts = plan is not None and plan.counts.use_circular_shifts
        is_automatic = config.dependence is DependenceMode.AUTO
        if uses_shifts and is_automatic and result.pvalue < CONFIRMATION_PVALUE:
            k = int(row_counts[1] < row_counts[0])
            shorter = core.detect_serial_dependence([moments[k]], [row_counts[k]], category_counts)
            if not shorter.is_serial:
                return max(result, self._run(batch, row_plan), key=attrgetter("pvalue"))
        return result

    def _run(self, batch: EncodedSample, plan: ResamplingPlan) -> MMDTestResult:
        """Unit sums → permutation statistics → combination → result."""
        is_exact = self._config.uses_all_pairs(self._reference.row_count + batch.row_count)
        statistics = self._statistics.with_missing_indicators(batch.has_missing)
        landmarks = [] if is_exact else self._make_landmarks(statistics)
        x = _get_cached(
            self._reference_sums,
            (plan.x.cache_key, is_exact),
            lambda: self._sum_reference(plan, is_exact),
        )
        y = SampleSums(batch.array, UnitAccumulator(statistics, plan.y, landmarks))
        permutations = _get_cached(
            self._permutations, plan.counts, lambda: self._draw_permutations(plan.counts)
        )
        values, mmd_estimates = core.compute_two_sample_statistics(
            permutations,
            plan.excludes_adjacent_units,
            (x.unit_sums, y.unit_sums),
            x.get_within_totals(permutations),
            y.sum_pairs(x),
            y.within_sums,
            landmarks,
            statistics.category_counts,
        )
        options = statistics.get_combination_options(is_exact)
        combined = core.combine_statistics(
            values, options._replace(outlier_fraction=plan.overlap_fraction)
        )
        kernel = statistics.get_kernel(combined.selected_kernel)
        result = MMDTestResult(
            combined.statistic,
            combined.pvalue,
            combined.null_distribution,
            kernel,
            float(mmd_estimates[combined.selected_kernel]),
            resampled=plan.x.method.name.lower(),
            n_units=plan.counts.x_free + plan.counts.y_free + plan.counts.pairs,
            exact=is_exact,
            left_out=getattr(kernel, "left_out", {}),
        )
        if isinstance(statistics, KernelStatistics):
            statistics.check_sensitivity(values, self._pilot_statistics)
            return result
        changes, summaries = find_changes(
            statistics.preprocessor.ordinal_encoder,
            (self._reference_columns, SortedColumns(batch)),
            (x.unit_sums.bin_counts, y.unit_sums.bin_counts),
            combined.column_pvalues,
        )
        distance = self._effect_size.compute_distance(batch.table, is_exact)
        return replace(result, distance=distance, changes=changes, column_summaries=summaries)

    def _sum_reference(self, plan: ResamplingPlan, is_exact: bool) -> SampleSums:
        landmarks = [] if is_exact else self._make_landmarks(self._statistics)
        accumulator = UnitAccumulator(self._statistics, plan.x, landmarks)
        return SampleSums(self._reference.array, accumulator)

    def _draw_permutations(self, counts: UnitCounts) -> Array:
        config, statistics = self._config, self._statistics
        kernel_count = sum(group.kernel_count for group in statistics.kernel_groups)
        column_count = statistics.get_combination_options(is_exact=True).column_count
        marked_count = min(counts.x_free, counts.y_free) + counts.pairs
        config.check_resample_memory(2 * marked_count + 80 * (kernel_count + column_count))
        return core.draw_two_sample_permutations(counts, config.resample_count, config.seed)

    def _make_landmarks(self, statistics: DefaultStatistics | KernelStatistics) -> list[Landmarks]:
        rng = np.random.default_rng(self._config.seed)
        rows = self._pilot[rng.permutation(len(self._pilot))[:LANDMARK_COUNT]]
        features, _ = statistics.extract_features(rows, use_float32=True)
        return list(map(Landmarks, statistics.landmark_specs, features, strict=True))

    def _compute_serial_moments(self, sample: EncodedSample) -> Floats:
        pilot = self._pilot_statistics
        function = partial(
            _compute_chunk_moments,
            sample.row_count,
            pilot.centers,
            pilot.scales,
            self._statistics.category_counts,
        )
        return sample.array.sum_chunks(function)

    @cached_property
    def _pilot(self) -> Rows:
        encoder = self._reference.encoder
        if isinstance(encoder, KernelEncoder):
            return encoder(concatenate_tables(self._pilots))
        return np.concatenate(list(map(encoder, self._pilots)))

    @cached_property
    def _pilot_statistics(self) -> ColumnStatistics:
        rows = self._pilot
        if self._config.kernels:  # Only the detection of serial dependence needs rough scales.
            rows = rows[core.sample_stratified_indices(len(rows), 64)]
        return core.compute_column_statistics(rows)

    @cached_property
    def _reference_moments(self) -> Floats:
        return self._compute_serial_moments(self._reference)

    @cached_property
    def _reference_columns(self) -> SortedColumns:
        return SortedColumns(self._reference)


def _get_cached[T](cache: dict[Hashable, T], key: Hashable, compute: Callable[[], T]) -> T:
    """A three-entry LRU cache. `functools.lru_cache` on a method would keep the data alive."""
    cache[key] = cache.pop(key) if key in cache else compute()
    if len(cache) > 3:
        del cache[next(iter(cache))]
    return cache[key]


def _compute_chunk_moments(
    row_count: int, centers: Floats, scales: Floats, counts: Floats, chunk: Rows, first_row: int
) -> Floats:
    """A module-level function, which Dask can pickle and each worker binds to its own variant."""
    return core.compute_serial_moments(chunk, first_row, row_count, centers, scales, counts)
