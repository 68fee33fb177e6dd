"""The two-sample test on Dask collections: select their columns, and run the local driver."""

from collections.abc import Hashable, Sequence
from typing import Any

from meanmap._table.alignment import fill_column_names
from meanmap._table.chunks import LocalTable
from meanmap._testing.config import MAX_EXACT_ROWS, TestConfig
from meanmap._testing.groups import extract_groups, is_column_name
from meanmap._testing.two_sample import run_two_sample_tests
from meanmap.distributed._blocks import fetch_rows
from meanmap.distributed._chunks import DaskTable
from meanmap.distributed._samples import (
    check_feature_counts,
    persist_sample,
    read_samples,
    replace_heads,
)
from meanmap.hypothesis_tests import Kernels
from meanmap.results import MMDTestResult


def run_two_sample_test(
    config: TestConfig,
    X: Any,
    Y: Any,
    kernel_fn: Kernels,
    groups: Any,
    columns: Sequence[Hashable] | None,
) -> MMDTestResult:
    samples = read_samples({"X": X, "Y": Y}, 2)
    row_counts = [sample.row_count for sample in samples]
    is_small = sum(row_counts) <= MAX_EXACT_ROWS
    # Groups and all pairs match the rows of several passes by index, so those read one evaluation.
    if is_column_name(groups):
        samples = list(map(persist_sample, samples))
    if columns is not None or is_column_name(groups):
        samples = replace_heads(samples, fill_column_names([s.head for s in samples]))
        samples = [s._replace(column_names=s.head.column_names) for s in samples]
    heads, labels = extract_groups([sample.head for sample in samples], groups, row_counts)
    if labels and is_column_name(groups):
        labels = list(map(fetch_rows, replace_heads(samples, labels)))
    check_feature_counts(replace_heads(samples, heads))
    config, heads = config.bind_kernels(heads, kernel_fn, columns)
    samples = replace_heads(samples, heads)
    if config.uses_all_pairs(sum(row_counts)) and not is_small:
        samples = list(map(persist_sample, samples))
    x, y = (LocalTable(fetch_rows(s)) if is_small else DaskTable(s) for s in samples)
    ((_, result),) = run_two_sample_tests(config, x, [y], labels, share_reference=False)
    return result
