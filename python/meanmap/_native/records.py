"""The records that cross the native boundary. cpp/bindings reads and writes fields by name."""

from collections.abc import Callable, Hashable, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from meanmap._types import Array, Floats, Indices, Rows


class SpecKind(IntEnum):
    DISTANCE = 0
    POLYNOMIAL = 1
    FUNCTION = 2


class DistanceSpec(NamedTuple):
    """A kernel of the distance between rows, at one bandwidth or a grid of them."""

    #: The radial profile's name in cpp/kernels/native_evaluator.cpp.
    profile: str
    #: The inverse bandwidth of each feature.
    weights: Floats
    #: One kernel per multiple of the bandwidth. They share the computation of the distances.
    multiples: tuple[float, ...] = (1.0,)
    kind: SpecKind = SpecKind.DISTANCE


class PolynomialSpec(NamedTuple):
    """(γ (x − origin)·(y − origin) + offset)^degree"""

    origin: Floats
    degree: int
    gamma: float
    offset: float
    kind: SpecKind = SpecKind.POLYNOMIAL


class FunctionSpec(NamedTuple):
    evaluate: Callable[[Floats, Floats], Floats]
    kind: SpecKind = SpecKind.FUNCTION


type KernelSpec = DistanceSpec | PolynomialSpec | FunctionSpec


class ColumnStatistics(NamedTuple):
    """See cpp/data/bins.hpp."""

    centers: Floats
    robust_scales: Floats
    edges: Floats

    @property
    def scales(self) -> Floats:
        """The robust scales, with 1 for a constant column."""
        return np.where(self.robust_scales > 0, self.robust_scales, 1.0)


class FeatureEncoder(NamedTuple):
    """See cpp/data/encoding.hpp."""

    centers: Floats
    scales: Floats
    category_counts: Floats
    missing_indicator_columns: Indices


class DefaultFeatureMap(NamedTuple):
    """See cpp/stats/default_features.hpp."""

    edges: Floats
    rank_columns: Indices
    rank_scores: Floats
    rank_whitener: Floats
    norm_edges: Floats
    median_distances: list[float]
    grid_sizes: list[int]


class SerialDependence(NamedTuple):
    """See cpp/resampling/dependence.hpp."""

    is_serial: bool
    block_length: float


class DependenceMode(IntEnum):
    """The `dependence` parameter. See cpp/resampling/paired_plan.hpp."""

    AUTO = 0
    NONE = 1
    SERIAL = 2


class ResamplingMethod(IntEnum):
    """See cpp/resampling/plan.hpp."""

    ROWS = 0
    BLOCKS = 1
    GROUPS = 2


class UnitAssignment(NamedTuple):
    """See cpp/resampling/plan.hpp."""

    method: ResamplingMethod
    is_first_sample: bool
    row_count: int
    movable_units: int
    bin_size: int
    subset_rows_per_bin: int
    seed: int
    skipped_rows: int
    subset_fraction: float
    group_units: Indices

    @property
    def cache_key(self) -> Hashable:
        return *self[:-1], self.group_units.tobytes()


class UnitCounts(NamedTuple):
    """See cpp/resampling/draws.hpp."""

    x_free: int
    y_free: int
    pairs: int
    use_circular_shifts: bool


class ResamplingPlan(NamedTuple):
    """See cpp/resampling/plan.hpp."""

    x: UnitAssignment
    y: UnitAssignment
    counts: UnitCounts
    excludes_adjacent_units: bool
    overlap_fraction: float


class PairedPlan(NamedTuple):
    """See cpp/resampling/paired_plan.hpp."""

    method: ResamplingMethod
    unit_rows: Indices
    fixed_rows: Indices


class KernelGroup(NamedTuple):
    """Kernels that read the same features."""

    specs: list[KernelSpec]
    kernel_count: int


class UnitRows(NamedTuple):
    """The features of some rows for each kernel group, and the unit of each row."""

    features: Sequence[Rows]
    units: Indices
    unit_count: int


class Landmarks(NamedTuple):
    """The kernels and the points of one group's Nyström approximation."""

    specs: list[KernelSpec]
    points: Rows


class UnitSums(NamedTuple):
    """Sums over the rows of each unit, which add across chunks. See cpp/stats/unit_sums.hpp."""

    row_counts: Floats
    #: The rows whose pairs are all evaluated.
    paired_row_counts: Floats
    bin_counts: Array
    landmark_sums: tuple[Floats, ...]


class BlockTotals(NamedTuple):
    """See cpp/stats/permuted_mmd.hpp."""

    marked: Floats
    row_totals: Floats
    column_totals: Floats
    diagonal: Floats
    superdiagonal: Floats
    magnitudes: Floats


class PermutationStatistics(NamedTuple):
    """See cpp/stats/combination.hpp."""

    values: Floats
    tolerances: Floats
    column_indices: Indices


class Pooling(IntEnum):
    """See cpp/stats/combination.hpp."""

    NONE = 0
    MAX_Z = 1
    SKEW_CORRECTED_MAX_Z = 2


class CombinationOptions(NamedTuple):
    """See cpp/stats/combination.hpp."""

    pooling: Pooling
    grid_sizes: Sequence[int] = ()
    column_count: int = 0
    candidate_count: int = 1
    outlier_fraction: float = 0.0


class CombinedTestResult(NamedTuple):
    """See cpp/stats/combination.hpp."""

    statistic: float
    pvalue: float
    null_distribution: Floats
    column_pvalues: Floats
    selected_kernel: int


class TrainingData(NamedTuple):
    """See cpp/regression/training_data.hpp."""

    rows: Rows
    targets: Floats
    labels: Indices
    weights: Floats
    groups: Indices
    bandwidth_indices: Indices


class ConditionalOptions(NamedTuple):
    """See cpp/regression/conditional_model.hpp."""

    max_rank: int
    is_exact: bool
    regularization: float | None = None
    has_linear_trend: bool | None = None
    numbers_are_labels: bool = False
    #: The grid for given kernels: ridges are multiples of k(x, x).
    kernels: Sequence[list[KernelSpec]] = ()
    ridges: Floats = 10.0 ** np.arange(-5, 4)
    max_search_rows: int = 1536
    learned_kernel: dict[str, Any] | None = None
    stored_factor: dict[str, Any] | None = None


class ModelSummary(NamedTuple):
    """The results of a fit, which describe its primary regression."""

    learned_kernel: dict[str, Any] | None
    selected_kernel: int
    ridge: float
    has_linear_trend: bool
    is_nonlinear: bool
    rank: int
    residual_trace: float
    class_count: int


class FittedModel(NamedTuple):
    """The handles of a ConditionalModel and its ResidualModel, and the specs of a given kernel."""

    model: object
    residuals: object
    kernel: list[KernelSpec] | None


class WeightedDraws(NamedTuple):
    """See cpp/regression/distribution.hpp."""

    values: Floats
    weights: Floats
    donors: Indices
    point_indices: Indices
