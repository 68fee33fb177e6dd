"""The validated options of a test, and the thresholds that the Python layer applies."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn, Self

from meanmap._kernels.inputs import align_tables, check_kernels
from meanmap._native.records import DependenceMode
from meanmap._native.system import check_memory, check_pair_count
from meanmap._table import Table
from meanmap._table.alignment import align_columns, select_columns
from meanmap._types import Seed
from meanmap._validation import (
    ErrorCode,
    InputError,
    check_boolean,
    check_column_names,
    check_integer,
    draw_seed,
    format_list,
)
from meanmap.kernels import Kernel
from meanmap.tabular import Tabular

DEPENDENCE_MODES = {mode.name.lower(): mode for mode in DependenceMode}
#: Up to this many pooled rows a test uses all pairs: by default, and with given kernels.
MAX_EXACT_ROWS, MAX_EXACT_ROWS_GIVEN_KERNELS = 32_768, 500_000
#: Under exact=False, all pairs are used within a subset of this many rows.
FAST_SUBSET_ROWS = 8192
#: The pilot sample, which sets scales and bandwidths, has at most this many pooled rows. Given
#: kernels use twice as many.
MAX_PILOT_ROWS = 4096
#: Batches share a pilot sample of at most this many reference rows, which are never permuted.
MAX_HELD_OUT_ROWS = 2048
#: They do so if the reference has this many rows, and this many times the rows of the batch. A
#: smaller reference has no rows to spare, and is cheap to fit again for each batch.
MIN_SHARED_REFERENCE_ROWS, IMBALANCE_RATIO = 480, 10
#: Landmarks per kernel group in linear time. They fill the widest pass of a radial profile.
LANDMARK_COUNT = 80
#: Only this many of a grid's widest bandwidths can be approximated with those landmarks.
LANDMARK_GRID_SIZE = 3
#: A shorter sample has too few blocks, unless the other is this many times as long.
MIN_SERIES_ROWS, MIN_SHIFT_RATIO = 12, 30
#: A p-value from circular shifts below this is confirmed by permuting the rows.
CONFIRMATION_PVALUE = 0.25


class TestConfig(NamedTuple):
    resample_count: int
    seed: int
    dependence: DependenceMode
    exact: bool | None
    #: None stands for the default statistics.
    kernels: list[Kernel] | None = None
    #: Whether `kernel_fn` was a list. Even one listed kernel is standardized.
    is_kernel_list: bool = False
    has_column_selection: bool = False

    @classmethod
    def from_arguments(
        cls, n_resamples: int, rng: Seed, dependence: str, groups: Any, exact: bool | None
    ) -> Self:
        resample_count = check_integer(n_resamples, "n_resamples")
        if not isinstance(dependence, str) or dependence not in DEPENDENCE_MODES:
            raise ValueError(
                f"dependence must be one of {format_list(list(DEPENDENCE_MODES))}, "
                f"but is {dependence!r}"
            )
        if groups is not None and dependence == "serial":
            raise ValueError(
                "groups are treated as independent, so they cannot be combined with serial "
                "dependence; pass one or the other"
            )
        exact = None if exact is None else check_boolean(exact, "exact")
        return cls(resample_count, draw_seed(rng), DEPENDENCE_MODES[dependence], exact)

    def bind_kernels(
        self, tables: Sequence[Table], kernel_fn: Any, columns: Any
    ) -> tuple[Self, list[Table]]:
        """Add `kernel_fn` and `columns`, and return the selected columns of the tables, aligned."""
        if names := check_column_names(columns):
            tables = select_columns(tables, names)
        kernels = None if kernel_fn is None else check_kernels(kernel_fn, tables[0].feature_count)
        if kernels:
            # Selected columns are never excluded as identifiers.
            kernels = [
                replace(k, columns=names)
                if isinstance(k, Tabular) and not (k.resolved or k.columns)
                else k
                for k in kernels
            ]
            for kernel in kernels:
                align_tables(kernel, tables)
        config = self._replace(
            kernels=kernels,
            is_kernel_list=isinstance(kernel_fn, list | tuple),
            has_column_selection=names is not None,
        )
        return config, align_columns(tables)

    def uses_all_pairs(self, row_count: int) -> bool:
        if self.exact is not None:
            return self.exact
        return row_count <= (MAX_EXACT_ROWS_GIVEN_KERNELS if self.kernels else MAX_EXACT_ROWS)

    @property
    def subset_rows(self) -> int:
        """By default the subset is as large as the largest exact test, so no power is lost."""
        return FAST_SUBSET_ROWS if self.exact is False else MAX_EXACT_ROWS

    def check_resample_memory(self, bytes_per_resample: int) -> None:
        count = self.resample_count
        check_memory(count * bytes_per_resample, f"n_resamples={count:,}", "use fewer resamples")


def choose_resample_count(batch_count: int, alpha: float = 0.05) -> int:
    """Return enough resamples for one batch to reach an adjusted p of alpha / 2, up to a limit."""
    max_count = max(20_000, math.ceil(2 / alpha))
    return min(max(math.ceil(2 * batch_count / alpha - 1e-6), 1000), max_count) - 1


def check_series_length(name: str, row_count: int, other_count: int = 0) -> None:
    """Raise ValueError if a sample can neither be cut into blocks, nor shifted along the other."""
    if row_count < MIN_SERIES_ROWS and other_count < MIN_SHIFT_RATIO * row_count:
        raise ValueError(
            f"{name} has only {row_count} rows, and resampling a series needs {MIN_SERIES_ROWS}; "
            "collect more rows"
        )


def check_exact_pair_count(pair_count: float) -> None:
    remedy = "exact=False takes time linear in the rows"
    check_pair_count(pair_count, remedy, ErrorCode.EXACT_TEST_TOO_LARGE)


def raise_no_repeated_rows_error() -> NoReturn:
    raise InputError(
        "no row occurs twice, so the delta kernel is zero between all rows and gives p = 1",
        "omit the kernel, or use Tabular()",
        code=ErrorCode.NO_REPEATED_ROWS,
    )
