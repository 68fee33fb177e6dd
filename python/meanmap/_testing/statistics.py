"""The statistics of a two-sample test: those of the given kernels, or the default ones.

Both classes split encoded rows into the features of each kernel group, and say how the statistics
are combined.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from meanmap._kernels.inputs import KernelInputs, simplify_kernel, unwrap_kernel
from meanmap._native import core
from meanmap._native.records import (
    ColumnStatistics,
    CombinationOptions,
    DefaultFeatureMap,
    DistanceSpec,
    KernelGroup,
    KernelSpec,
    PermutationStatistics,
    PolynomialSpec,
    Pooling,
)
from meanmap._preprocessing.ordinal_encoder import OrdinalEncoder
from meanmap._preprocessing.preprocessor import TablePreprocessor, compute_column_scales
from meanmap._table import Table
from meanmap._testing.config import LANDMARK_GRID_SIZE, raise_no_repeated_rows_error
from meanmap._testing.encoders import KernelEncoder
from meanmap._types import Array, ColumnNames, Floats, KernelFunction, Rows
from meanmap.tabular import Tabular

#: The features for each kernel group, and the bin indices of the columns that are tested singly.
type FeatureSets = tuple[Sequence[Rows], Array | None]


class KernelStatistics:
    """The MMD² under each given kernel."""

    def __init__(
        self, encoder: KernelEncoder, pilot: Table, feature_names: ColumnNames, is_list: bool
    ) -> None:
        self._kernels, self._is_list = encoder.kernels, is_list
        groups = list(zip(encoder.group_kernels(), encoder.encode_by_group(pilot), strict=True))
        self.kernel_groups = [
            KernelGroup(
                [
                    KernelInputs(kernel, [rows], feature_names).make_specs(centered=True)[0]
                    for kernel in kernels
                ],
                len(kernels),
            )
            for kernels, rows in groups
        ]
        widths = [rows.shape[1] for _, rows in groups]
        self._split_indices = np.cumsum(widths)[:-1]
        # Any positive count marks row hashes as categories for the detection of serial dependence.
        self.category_counts = np.repeat([2.0 * k[0].compares_labels for k, _ in groups], widths)

    @property
    def landmark_specs(self) -> list[list[KernelSpec]]:
        return [group.specs for group in self.kernel_groups]

    def with_missing_indicators(self, has_missing: Array | bool) -> Self:
        return self

    def extract_features(self, rows: Rows, use_float32: bool) -> FeatureSets:
        indices = self._split_indices
        return np.split(rows, indices, axis=1) if len(indices) else [rows], None

    def get_combination_options(self, is_exact: bool) -> CombinationOptions:
        pooling = Pooling.NONE if is_exact and not self._is_list else Pooling.MAX_Z
        return CombinationOptions(pooling, candidate_count=len(self._kernels))

    def get_kernel(self, index: int) -> KernelFunction:
        return unwrap_kernel(self._kernels[index])

    def check_sensitivity(self, statistics: PermutationStatistics, pilot: ColumnStatistics) -> None:
        """Raise ValueError if the kernels can only give p = 1 on these data."""
        values, tolerances, _ = statistics
        compares_labels = all(kernel.compares_labels for kernel in self._kernels)
        if compares_labels and not tolerances[: len(self._kernels)].any():
            raise_no_repeated_rows_error()
        specs = [spec for group in self.kernel_groups for spec in group.specs]
        for k, spec in enumerate(specs):
            if isinstance(spec, PolynomialSpec) and values[k].std() < 100 * tolerances[k]:
                scales = pilot.robust_scales
                if (np.abs(pilot.centers) > 100 * scales)[scales > 0].any():
                    raise ValueError(
                        f"{self._kernels[k]!r} loses the differences between these rows to "
                        "rounding, because they lie far from zero; center both samples by the "
                        "same amount"
                    )


@dataclass(frozen=True)
class DefaultStatistics:
    """MMD² over a bandwidth grid on features and on whitened ranks, and statistics per column."""

    preprocessor: TablePreprocessor
    feature_map: DefaultFeatureMap
    feature_names: ColumnNames

    @classmethod
    def fit(
        cls,
        encoder: OrdinalEncoder,
        pilot: Rows,
        statistics: ColumnStatistics,
        has_missing: Array | bool,
        feature_names: ColumnNames,
    ) -> Self:
        preprocessor = TablePreprocessor.from_statistics(encoder, statistics)
        preprocessor = preprocessor.with_missing_indicators(has_missing)
        scales = compute_column_scales(encoder, statistics.robust_scales)
        feature_map = core.fit_default_features(
            preprocessor.feature_encoder, pilot, statistics, scales
        )
        return cls(preprocessor, feature_map, feature_names)

    @property
    def category_counts(self) -> Floats:
        return self.preprocessor.feature_encoder.category_counts

    @property
    def left_out(self) -> dict[Hashable, str]:
        return dict(self.preprocessor.ordinal_encoder.left_out)

    @cached_property
    def kernel_groups(self) -> list[KernelGroup]:
        sizes = self.feature_map.grid_sizes
        return [KernelGroup([self._make_spec(k, size)], size) for k, size in enumerate(sizes)]

    @property
    def landmark_specs(self) -> list[list[KernelSpec]]:
        return [[self._make_spec(k, LANDMARK_GRID_SIZE)] for k in range(len(self.kernel_groups))]

    def _make_spec(self, group: int, grid_size: int) -> DistanceSpec:
        """Return RBF at twice the group's median distance, and at successive halvings of that."""
        widths = len(self.preprocessor.feature_sources), self.feature_map.rank_whitener.shape[1]
        weights = np.full(widths[group], 1 / self.feature_map.median_distances[group])
        return DistanceSpec("rbf", weights, tuple(2.0 ** (1 - k) for k in range(grid_size)))

    def with_missing_indicators(self, has_missing: Array | bool) -> Self:
        extended = self.preprocessor.with_missing_indicators(has_missing)
        return self if extended is self.preprocessor else replace(self, preprocessor=extended)

    def extract_features(self, rows: Rows, use_float32: bool) -> FeatureSets:
        encoder = self.preprocessor.feature_encoder
        return core.extract_default_features(encoder, self.feature_map, rows, use_float32)

    def get_combination_options(self, is_exact: bool) -> CombinationOptions:
        sizes = self.feature_map.grid_sizes
        column_count = len(self.category_counts)
        return CombinationOptions(Pooling.SKEW_CORRECTED_MAX_Z, sizes, column_count, sizes[0])

    def get_kernel(self, index: int) -> KernelFunction:
        sigma = self.feature_map.median_distances[0] * 2.0 ** (1 - index)
        return simplify_kernel(Tabular(sigma, _preprocessor=self.preprocessor), self.feature_names)
