"""Kernel selection: align the tables, fit the kernel to them, and extract their features."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from meanmap._kernels.functions import FunctionKernel, find_native_equivalent
from meanmap._native import core
from meanmap._native.records import KernelSpec, PolynomialSpec
from meanmap._preprocessing.ordinal_encoder import (
    COMPARISON_OPTIONS,
    KEEP_ALL_OPTIONS,
    PreprocessingOptions,
)
from meanmap._preprocessing.preprocessor import TablePreprocessor
from meanmap._table import Table, to_finite_floats
from meanmap._table.alignment import align_columns, select_columns
from meanmap._table.chunks import subsample_rows
from meanmap._table.row_identity import compute_row_codes
from meanmap._table.table import find_feature_names
from meanmap._types import ColumnNames, KernelFunction, Rows
from meanmap._validation import ErrorCode, InputError
from meanmap.kernels import RBF, Kernel
from meanmap.tabular import Tabular


class KernelInputs(NamedTuple):
    """A resolved kernel, and the features of each sample."""

    kernel: Kernel
    features: list[Rows]
    feature_names: ColumnNames

    @property
    def is_float32(self) -> bool:
        """Whether tiles may use float32, which requires every sample to be float32."""
        return all(rows.itemsize == 4 for rows in self.features)

    def make_specs(self, *, centered: bool = False) -> list[KernelSpec]:
        """Return the kernel as the native module takes it.

        `centered` is for translation-invariant statistics. A linear kernel then takes its dot
        products from an origin among the data, so that a large offset loses no digits.
        """
        first = self.features[0]
        spec = self.kernel._make_spec(first.shape[1], self.feature_names)
        if centered and self.kernel.is_linear:
            subsample = np.sort(first[:: -(-len(first) // 9)], axis=0)
            spec = cast(PolynomialSpec, spec)._replace(origin=subsample[len(subsample) // 2])
        return [spec]


def check_kernel(kernel_fn: KernelFunction | None, feature_count: int, name: str) -> Kernel:
    """Return `kernel_fn` as a Kernel. None stands for RBF()."""
    if isinstance(kernel_fn, Kernel):
        return kernel_fn
    if kernel_fn is None:
        return RBF()
    if isinstance(kernel_fn, type) and issubclass(kernel_fn, Kernel):
        raise TypeError(
            f"{name} is the class {kernel_fn.__name__}; call it: {kernel_fn.__name__}()"
        )
    if not callable(kernel_fn):
        raise TypeError(
            f"{name} must be a kernel such as meanmap.RBF(), or a function of two arrays, "
            f"but is {kernel_fn!r}"
        )
    function = cast(KernelFunction, kernel_fn)
    return find_native_equivalent(function, feature_count) or FunctionKernel(function, name)


def check_kernels(
    kernel_fn: KernelFunction | Sequence[KernelFunction], feature_count: int
) -> list[Kernel]:
    if not isinstance(kernel_fn, list | tuple):
        return [check_kernel(cast(KernelFunction, kernel_fn), feature_count, "kernel_fn")]
    if not kernel_fn:
        raise ValueError("kernel_fn is an empty list; pass at least one kernel")
    return [check_kernel(f, feature_count, f"kernel_fn[{k}]") for k, f in enumerate(kernel_fn)]


def unwrap_kernel(kernel: Kernel) -> KernelFunction:
    """Return the kernel as results show it: a user's function without its wrapper."""
    return kernel.function if isinstance(kernel, FunctionKernel) else kernel


def align_tables(kernel: Kernel, tables: Sequence[Table]) -> tuple[list[Table], ColumnNames]:
    """Return the tables with the columns that the kernel reads, and the names of its features."""
    if isinstance(kernel, Tabular):
        if kernel.columns:
            return select_columns(tables, kernel.columns), None
        # A fitted preprocessor finds its columns by name, and ignores any others.
        return list(tables) if kernel._preprocessor else align_columns(tables), None
    aligned = align_columns(tables)
    if len({table.column_names for table in tables if table.column_names}) > 1:
        kernel._check_order_invariance(tables, aligned)
    return aligned, find_feature_names(aligned)


def extract_features(kernel: Kernel, tables: Sequence[Table]) -> list[Rows]:
    """Return the arrays on which the native kernel is evaluated, for aligned tables."""
    if kernel._preprocessor:
        return kernel._preprocessor.extend_and_transform(tables)[1]
    if kernel.compares_labels:
        return list(compute_row_codes(tables))
    try:
        return [to_finite_floats(table) for table in tables]
    except InputError as error:
        if error.code is ErrorCode.NON_NUMERIC_CELL:
            error.code = ErrorCode.NON_NUMERIC_KERNEL_INPUT
            error.remedy = "this kernel takes only numbers, so use Tabular() or correct the value"
        raise


def fit_preprocessor(
    kernel: Kernel, tables: Sequence[Table], options: PreprocessingOptions = COMPARISON_OPTIONS
) -> Kernel:
    """Resolve a Tabular kernel on aligned tables. Other kernels have no preprocessor."""
    if kernel.resolved or not isinstance(kernel, Tabular):
        return kernel
    if kernel.columns:
        options = options._replace(exclusions=KEEP_ALL_OPTIONS.exclusions)
    preprocessor = TablePreprocessor.fit(tables, options)
    sigma = kernel.sigma or core.compute_median_distance(
        preprocessor.extend_and_transform(subsample_rows(tables))[1], use_l1=False
    )
    return replace(kernel, sigma=sigma, _preprocessor=preprocessor)


def simplify_kernel(kernel: Kernel, feature_names: ColumnNames) -> Kernel:
    """Return a resolved Tabular as the equal RBF, if its preprocessor only scales numbers."""
    if not (isinstance(kernel, Tabular) and (fitted := kernel._preprocessor)):
        return kernel
    if not fitted.is_pure_scaling:
        return kernel
    return RBF(kernel.sigma * fitted.feature_encoder.scales, columns=feature_names)


def prepare_inputs(
    kernel_fn: KernelFunction | None,
    tables: Sequence[Table],
    points: Sequence[Table] = (),
    name: str = "kernel_fn",
) -> KernelInputs:
    """Resolve a kernel on `tables`. The features of `points` follow, and do not affect it."""
    kernel = check_kernel(kernel_fn, tables[0].feature_count, name)
    aligned, feature_names = align_tables(kernel, [*tables, *points])
    kernel = fit_preprocessor(kernel, aligned[: len(tables)])
    features = extract_features(kernel, aligned)
    return KernelInputs(kernel._fit(features[: len(tables)]), features, feature_names)


def prepare_tabular_inputs(
    kernel_fn: KernelFunction | None,
    table: Table,
    name: str,
    options: PreprocessingOptions = COMPARISON_OPTIONS,
) -> KernelInputs:
    """As `prepare_inputs`, but the default is Tabular(), simplified to RBF for plain numbers."""
    kernel = Tabular() if kernel_fn is None else check_kernel(kernel_fn, table.feature_count, name)
    kernel = fit_preprocessor(kernel, align_tables(kernel, [table])[0], options)
    if kernel_fn is None:
        kernel = simplify_kernel(kernel, table.feature_names)
    return prepare_inputs(kernel, [table], name=name)


def resolve_for_chunks(kernel: Kernel, tables: Sequence[Table]) -> Kernel:
    """Resolve a kernel so that its features have one width for every possible chunk of rows."""
    if not kernel.resolved or isinstance(kernel, FunctionKernel):
        kernel = prepare_inputs(kernel, tables).kernel
    if isinstance(kernel, Tabular) and kernel._preprocessor:
        return replace(kernel, _preprocessor=kernel._preprocessor.with_missing_indicators(True))
    return kernel
