"""The combination of resampled statistics, against a plain NumPy version of its definition."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from meanmap._native import core
from meanmap._native.records import CombinationOptions, PermutationStatistics, Pooling


def standardize(values, outlier_count):
    """Return z-scores under winsorized moments, and the winsorized z-scores."""
    winsorized = np.minimum(values, np.sort(values)[-1 - outlier_count])
    deviation = max(winsorized.std(), values.std() / 30)
    return (values - winsorized.mean()) / deviation, (winsorized - winsorized.mean()) / deviation


def convert_to_normal_scores(values, outlier_count):
    """Apply the Wilson–Hilferty transform of the χ² that matches the values' skewness or tail."""
    scores, body = standardize(values, outlier_count)
    skewness = max(np.mean(body**3), np.sqrt(max(np.mean(body**4) - 3, 0) / 1.5))
    freedom = 8 / np.clip(skewness, 0.05, np.sqrt(8)) ** 2
    ratio = (freedom + scores * np.sqrt(2 * freedom)) / freedom
    root = np.where(ratio > 0.1, np.cbrt(ratio), np.cbrt(0.1) + ratio - 0.1)
    return (root - (1 - 2 / (9 * freedom))) / np.sqrt(2 / (9 * freedom))


def decorrelate_bandwidths(grid):
    """Return each bandwidth's ridge residual given the wider ones, without redundant ones."""
    scores = stats.zscore(grid, axis=1)
    covariance = np.corrcoef(grid) + 1e-3 * np.eye(len(grid))
    residuals = []
    for k, row in enumerate(scores):
        slopes = np.linalg.solve(covariance[:k, :k], covariance[:k, k])
        residual = row - slopes @ scores[:k]
        if np.mean(residual**2) >= 1e-2 * (covariance[k, k] - slopes @ covariance[:k, k]):
            residuals.append(residual)
    return residuals


def compute_step_down_pvalues(scores):
    order = np.argsort(-scores[:, 0])
    raw = [np.mean(scores[order[k:]].max(axis=0) >= scores[c, 0]) for k, c in enumerate(order)]
    return np.maximum.accumulate(raw)[np.argsort(order)]


def make_statistics(rng, resample_count):
    """Return two correlated bandwidth grids and two statistics for each of four columns."""
    latent = rng.chisquare(rng.integers(1, 9, size=(15, 1)), size=(15, resample_count + 1))
    latent[:, 0] += rng.exponential(3, size=15)
    grids = [np.cumsum(latent[:4], axis=0), np.cumsum(latent[4:7], axis=0)]
    grids[0][2] = 2 * grids[0][1] + 1e-4 * latent[2]  # a redundant bandwidth
    return grids, latent[7:]


@pytest.mark.parametrize("outlier_fraction", [0, 0.05])
@pytest.mark.parametrize("seed", range(5))
def test_default_combination_matches_oracle(seed, outlier_fraction):
    grids, per_column = make_statistics(np.random.default_rng(seed), 400)
    values, column_indices = np.vstack([*grids, per_column]), np.r_[[-1] * 7, np.arange(8) // 2]
    result = core.combine_statistics(
        PermutationStatistics(values, np.zeros(15), column_indices),
        CombinationOptions(Pooling.SKEW_CORRECTED_MAX_Z, [4, 3], 4, 4, outlier_fraction),
    )

    outlier_count = int(400 * outlier_fraction)
    residuals = [row for grid in grids for row in decorrelate_bandwidths(grid)]
    joint, columns = (
        np.array([convert_to_normal_scores(row, outlier_count) for row in rows])
        for rows in (residuals, per_column)
    )
    expected = np.maximum(*(standardize(x.max(axis=0), outlier_count)[0] for x in (joint, columns)))
    assert len(residuals) == 6
    assert_allclose([result.statistic, *result.null_distribution], expected, atol=1e-9)
    assert result.pvalue == pytest.approx(np.mean(expected >= expected[0]))
    by_column = columns.reshape(4, 2, -1).max(axis=1)
    assert_allclose(result.column_pvalues, compute_step_down_pvalues(by_column))
    observed_scores = stats.zscore(grids[0], axis=1)[:, 0]
    assert observed_scores[result.selected_kernel] == pytest.approx(observed_scores.max(), abs=1e-6)


def test_max_z_ignores_constant_statistics_and_ties_values_within_tolerance(rng):
    values = np.vstack([np.ones(50), rng.normal(size=(2, 50))])
    values[0] += 1e-13 * rng.normal(size=50)
    result = core.combine_statistics(
        PermutationStatistics(values, np.full(3, 1e-11), np.full(3, -1)),
        CombinationOptions(Pooling.MAX_Z, candidate_count=3),
    )
    expected = stats.zscore(values[1:], axis=1).max(axis=0)
    assert_allclose([result.statistic, *result.null_distribution], expected)
