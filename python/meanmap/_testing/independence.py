"""The independence driver: plan the units, compute the permuted HSIC values, and combine them."""

import numpy as np

from meanmap._kernels.inputs import KernelInputs, unwrap_kernel
from meanmap._native import core
from meanmap._native.records import CombinationOptions, DependenceMode, Pooling
from meanmap._testing.config import (
    TestConfig,
    check_exact_pair_count,
    check_series_length,
    raise_no_repeated_rows_error,
)
from meanmap._types import Indices
from meanmap.results import HSICTestResult


def run_independence_test(
    config: TestConfig, x: KernelInputs, y: KernelInputs, groups: Indices | None
) -> HSICTestResult:
    (x_rows,), (y_rows,) = x.features, y.features
    row_count = len(x_rows)
    if config.dependence is DependenceMode.SERIAL:
        check_series_length("X", row_count)
    if is_exact := config.uses_all_pairs(row_count):
        check_exact_pair_count(row_count**2)
    for inputs in (x, y):
        if inputs.kernel.compares_labels and len(np.unique(inputs.features[0])) == row_count:
            raise_no_repeated_rows_error()
    config.check_resample_memory(100)

    plan = core.plan_pairs(
        (x_rows, y_rows),
        (x.kernel.compares_labels, y.kernel.compares_labels),
        groups,
        config.dependence,
        np.random.default_rng(config.seed),
    )
    statistics = core.compute_independence_statistics(
        (x.make_specs(centered=True), y.make_specs(centered=True)),
        (x_rows, y_rows),
        plan,
        config.resample_count,
        config.seed,
        None if is_exact else config.subset_rows,
        np.random.default_rng(config.seed),
    )
    combined = core.combine_statistics(
        statistics, CombinationOptions(Pooling.NONE if is_exact else Pooling.MAX_Z)
    )
    return HSICTestResult(
        combined.statistic,
        combined.pvalue,
        combined.null_distribution,
        unwrap_kernel(x.kernel),
        unwrap_kernel(y.kernel),
        resampled=plan.method.name.lower(),
        n_units=len(plan.unit_rows),
        exact=is_exact,
        left_out=getattr(x.kernel, "left_out", {}) | getattr(y.kernel, "left_out", {}),
    )
