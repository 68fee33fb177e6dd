"""The two-sample driver: choose pilot samples, fit reference models, and test each batch."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from meanmap._kernels.inputs import resolve_for_chunks
from meanmap._native import core
from meanmap._native.records import DependenceMode
from meanmap._preprocessing.column_filter import ColumnFilter
from meanmap._preprocessing.ordinal_encoder import get_comparison_options
from meanmap._table import Table
from meanmap._table.chunks import ChunkedTable
from meanmap._testing.config import (
    IMBALANCE_RATIO,
    MAX_HELD_OUT_ROWS,
    MAX_PILOT_ROWS,
    MIN_SHARED_REFERENCE_ROWS,
    TestConfig,
    check_exact_pair_count,
    check_series_length,
)
from meanmap._testing.effect_size import EffectSizeEstimator
from meanmap._testing.encoders import (
    DefaultEncoder,
    DefaultEncoderFactory,
    EncodedSample,
    KernelEncoder,
)
from meanmap._testing.groups import encode_groups
from meanmap._testing.reference import ReferenceModel
from meanmap.results import MMDTestResult


def run_two_sample_tests(
    config: TestConfig,
    reference: ChunkedTable,
    batches: Sequence[ChunkedTable],
    group_labels: Sequence[Table] | None,
    *,
    share_reference: bool,
) -> Iterator[tuple[int, MMDTestResult]]:
    """Yield the index and the result of each batch. No batch affects the result of another."""
    for batch in batches:
        if config.dependence is DependenceMode.SERIAL:
            for sample, other in ((reference, batch), (batch, reference)):
                check_series_length(sample.local_table.name, sample.row_count, other.row_count)
        if config.uses_all_pairs(pooled_count := reference.row_count + batch.row_count):
            check_exact_pair_count(pooled_count**2 / 2)
    options = get_comparison_options(config.has_column_selection)
    effect_size = EffectSizeEstimator(reference, options)
    column_filter = ColumnFilter(
        reference.local_table, frozenset() if config.kernels else options.exclusions
    )

    shared = {}
    if share_reference and not group_labels and reference.row_count >= MIN_SHARED_REFERENCE_ROWS:
        # In order of size, batches that partition the reference alike are consecutive.
        by_size = sorted(enumerate(batches), key=lambda item: item[1].row_count)
        shared = {k: y for k, y in by_size if IMBALANCE_RATIO * y.row_count <= reference.row_count}
    if shared:
        count = min(reference.row_count // 4, MAX_HELD_OUT_ROWS)
        rows = core.select_held_out_rows(reference.row_count, count, config.seed)
        pilots = [reference.local_table.take_numbered(rows)]
        for encoder, indices in _fit_encoders(config, reference, column_filter, pilots, shared):
            model = ReferenceModel(config, EncodedSample(reference, encoder), effect_size, pilots)
            for k in indices:
                yield k, model.compare_batch(EncodedSample(batches[k], encoder))

    for k, batch in enumerate(batches):
        if k not in shared:
            pilots = _draw_pooled_pilots(config, reference, batch)
            ((encoder, _),) = _fit_encoders(config, reference, column_filter, pilots, {k: batch})
            groups = encode_groups([group_labels[0], group_labels[k + 1]]) if group_labels else None
            x, y = EncodedSample(reference, encoder), EncodedSample(batch, encoder)
            yield k, ReferenceModel(config, x, effect_size, pilots, y).compare_batch(y, groups)


def _draw_pooled_pilots(config: TestConfig, x: ChunkedTable, y: ChunkedTable) -> list[Table]:
    """Draw rows from the pooled samples, independently of which sample they are in."""
    total = x.row_count + y.row_count
    size = 2 * MAX_PILOT_ROWS if config.kernels else MAX_PILOT_ROWS
    if total <= size:
        return [x.subsample, y.subsample]
    rng = np.random.default_rng(config.seed)
    x_count = min(max(rng.binomial(size, x.row_count / total), size - y.row_count), x.row_count)
    pilots = [
        table.take_numbered(np.sort(rng.permutation(table.row_count)[:count]))
        for table, count in ((x.subsample, x_count), (y.subsample, size - x_count))
    ]
    return [pilot for pilot in pilots if pilot.row_count]


def _fit_encoders(
    config: TestConfig,
    reference: ChunkedTable,
    column_filter: ColumnFilter,
    pilots: Sequence[Table],
    batches: dict[int, ChunkedTable],
) -> list[tuple[DefaultEncoder | KernelEncoder, list[int]]]:
    """Return encoders fitted to the pilots, each with the indices of the batches that use it."""
    if config.kernels:
        tables = pilots
        if len(pilots) == 2 and reference.is_local:  # The median rule can then use all rows.
            tables = [reference.local_table, *(y.local_table for y in batches.values())]
        kernels = [resolve_for_chunks(kernel, tables) for kernel in config.kernels]
        return [(KernelEncoder(kernels), list(batches))]
    factory = DefaultEncoderFactory(
        reference, column_filter, pilots, get_comparison_options(config.has_column_selection)
    )
    indices_by_encoder: dict[DefaultEncoder | KernelEncoder, list[int]] = defaultdict(list)
    for k, batch in batches.items():
        indices_by_encoder[factory.make_encoder(batch)].append(k)
    return list(indices_by_encoder.items())
