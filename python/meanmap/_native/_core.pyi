"""The interface of the native module, whichever variant is loaded. See cpp/bindings/."""

from collections.abc import Sequence

import numpy as np

from meanmap._native.records import (
    BlockTotals,
    ColumnStatistics,
    CombinationOptions,
    CombinedTestResult,
    DefaultFeatureMap,
    DependenceMode,
    FeatureEncoder,
    KernelGroup,
    KernelSpec,
    Landmarks,
    MeanModel,
    MeanParameters,
    NystromFactorization,
    PairedPlan,
    PermutationStatistics,
    ResamplingPlan,
    ResidualModel,
    SerialDependence,
    TunedParameters,
    UnitAssignment,
    UnitCounts,
    UnitRows,
    UnitSums,
    WeightedDraws,
)
from meanmap._types import Array, Floats, Indices, Rows

type _Kernel = list[KernelSpec]

# runtime.cpp
def set_thread_count(count: int) -> None: ...
def get_thread_count() -> int: ...
def get_eigen_version() -> str: ...

# kernels.cpp
def all_finite(rows: Rows) -> bool: ...
def sample_stratified_indices(size: int, count: int) -> Indices: ...
def compute_median_distance(samples: Sequence[Rows], use_l1: bool) -> float: ...
def encode_rows(known: Array, rows: Array) -> Indices: ...
def compute_gram(kernel: _Kernel, x: Rows, y: Rows | None) -> Floats: ...
def compute_weighted_sums(
    kernel: _Kernel, x: Rows, y: Rows, weights: Floats, allow_float32: bool
) -> Floats: ...

# distances.cpp
def compute_mmd_matrix(
    kernel: _Kernel,
    samples: Sequence[Rows],
    others: Sequence[Rows],
    biased: bool,
    allow_float32: bool,
) -> Floats: ...
def count_pairs(sizes: Sequence[int], count: int, include_within: bool) -> float: ...
def estimate_tiled_fraction(kernel: _Kernel, samples: Sequence[Rows], pairs: float) -> float: ...
def compute_kernel_sums(
    kernel: _Kernel,
    samples: Sequence[Rows],
    others: Sequence[Rows],
    biased: bool,
    allow_float32: bool,
) -> tuple[Floats, Floats]: ...
def compute_mmd_from_sums(
    x_within: Floats, y_within: Floats, cross: Floats, biased: bool
) -> Floats: ...
def compute_subset_mmds(
    kernel: _Kernel, x: Rows, y: Rows, subsets: int, size: int, seed: int, allow_float32: bool
) -> Floats: ...
def compute_hsic(
    kernel_x: _Kernel, x: Rows, kernel_y: _Kernel, y: Rows, biased: bool, allow_float32: bool
) -> float: ...

# tables.cpp
def count_missing(rows: Rows) -> Floats: ...
def detect_precisions(rows: Rows) -> Floats: ...
def sort_columns(rows: Rows) -> Floats: ...
def get_bin_count_with_missing() -> int: ...
def compute_column_statistics(rows: Rows) -> ColumnStatistics: ...
def encode_features(encoder: FeatureEncoder, rows: Rows) -> Rows: ...
def compute_kolmogorov_distances(a: Floats, b: Floats) -> Floats: ...

# resampling.cpp
def plan_rows(
    m: int, n: int, subset_rows: int, seed: int, held_out_rows: int
) -> ResamplingPlan: ...
def select_held_out_rows(m: int, count: int, seed: int) -> Indices: ...
def plan_series(m: int, n: int, subset_rows: int, block_length: float) -> ResamplingPlan | None: ...
def plan_groups(
    x_groups: Indices, y_groups: Indices, subset_rows: int, rng: np.random.Generator
) -> ResamplingPlan: ...
def plan_pairs(
    features: tuple[Rows, Rows],
    is_categorical: tuple[bool, bool],
    groups: Indices | None,
    dependence: DependenceMode,
    rng: np.random.Generator,
) -> PairedPlan: ...
def assign_units(
    assignment: UnitAssignment, first_row: int, count: int
) -> tuple[Indices, Indices]: ...
def draw_two_sample_permutations(counts: UnitCounts, resample_count: int, seed: int) -> Array: ...
def compute_serial_moments(
    chunk: Rows,
    first_row: int,
    row_count: int,
    centers: Floats,
    robust_scales: Floats,
    category_counts: Floats,
) -> Floats: ...
def detect_serial_dependence(
    moments: Sequence[Floats], row_counts: Sequence[int], category_counts: Floats
) -> SerialDependence: ...

# hypothesis_tests.cpp
def fit_default_features(
    encoder: FeatureEncoder, pilot: Rows, statistics: ColumnStatistics, scales: Floats
) -> DefaultFeatureMap: ...
def extract_default_features(
    encoder: FeatureEncoder, feature_map: DefaultFeatureMap, rows: Rows, use_float32: bool
) -> tuple[list[Rows], Array]: ...
def accumulate_unit_sums(
    rows: UnitRows, bins: Array | None, landmarks: Sequence[Landmarks], subset: Indices
) -> UnitSums: ...
def compute_pair_sums(
    groups: Sequence[KernelGroup],
    a: UnitRows,
    b: UnitRows | None,
    is_within: bool,
    allow_float32: bool,
) -> tuple[Floats, ...]: ...
def compute_reference_totals(
    groups: Sequence[KernelGroup], pair_sums: Sequence[Floats], permutations: Array
) -> list[BlockTotals]: ...
def compute_two_sample_statistics(
    permutations: Array,
    excludes_adjacent_units: bool,
    unit_sums: tuple[UnitSums, UnitSums],
    x_totals: Sequence[BlockTotals],
    between_sums: Sequence[Floats],
    y_sums: Sequence[Floats],
    landmarks: Sequence[Landmarks],
    category_counts: Floats,
) -> tuple[PermutationStatistics, Floats]: ...
def compute_independence_statistics(
    kernels: tuple[_Kernel, _Kernel],
    features: tuple[Rows, Rows],
    plan: PairedPlan,
    resample_count: int,
    seed: int,
    subset_rows: int | None,
    rng: np.random.Generator,
) -> PermutationStatistics: ...
def combine_statistics(
    statistics: PermutationStatistics, options: CombinationOptions
) -> CombinedTestResult: ...

# rules.cpp
def measure_asymmetry(square: Rows) -> float: ...
def apply_sum_rule(gram: Rows, alpha: Floats, ridge: float) -> Floats: ...
def apply_chain_rule(gram: Rows, alpha: Floats, ridge: float) -> Floats: ...
def apply_bayes_update(gram: Rows, weights: Floats, evidence: Rows, ridge: float) -> Floats: ...
def herd(kernel: _Kernel, candidates: Rows, target: Floats, count: int) -> Indices: ...

# regression.cpp
def tune_hyperparameters(
    kernels: Sequence[_Kernel],
    x: Rows,
    targets: Floats,
    numeric_count: int,
    ridges: Floats,
    regularization: float | None,
    has_linear_trend: bool | None,
    max_rank: int,
    max_rows: int,
) -> TunedParameters: ...
def fit_regression(
    kernel: _Kernel, x: Rows, ridge: float, max_rank: int
) -> NystromFactorization: ...
def fit_mean(
    factorization: NystromFactorization,
    x: Rows,
    targets: Floats,
    numeric_count: int,
    has_linear_trend: bool | None,
) -> MeanParameters: ...
def fit_residual_model(
    model: MeanModel,
    targets: Floats,
    continuous_count: int,
    column_weights: Floats,
    max_squared_distance: float,
    probes: int,
) -> ResidualModel: ...
def predict(model: MeanModel, points: Rows) -> Floats: ...
def compute_regression_weights(model: MeanModel, points: Rows) -> Floats: ...
def condition(model: MeanModel, residual_model: object, point: Rows) -> WeightedDraws: ...
def sample_mixture(
    model: MeanModel, residual_model: object, points: Rows, weights: Floats, count: int
) -> WeightedDraws: ...
def compute_conditional_quantiles(
    model: MeanModel, residual_model: object, points: Rows, levels: Floats, run_length: int
) -> Floats: ...
def compute_likelihoods(
    model: MeanModel,
    residual_model: object,
    points: Rows,
    observation: Floats,
    label_matches: Floats,
) -> Floats: ...

# markov.cpp
def count_transitions(states: Array, x: Array, y: Array) -> Floats | None: ...
def compute_score_matrix(
    models: Sequence[Floats], others: Sequence[Floats]
) -> tuple[Floats, int | None]: ...
def compute_word_score(
    p: Floats, p_start: Floats, q: Floats, q_start: Floats, length: int
) -> float: ...
def compute_stationary_distribution(transition: Floats) -> Floats | None: ...
