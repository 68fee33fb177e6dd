"""Assertions on the distributions of resampled statistics and p-values."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import stats


def assert_sampled_uniformly_from(null_distribution, enumerated):
    values, multiplicities = np.unique(np.round(enumerated, 11), return_counts=True)
    nearest = np.abs(null_distribution[:, None] - values).argmin(axis=1)
    assert_allclose(null_distribution, values[nearest], rtol=0, atol=1e-10)
    counts = np.bincount(nearest, minlength=len(values))
    assert (
        stats.chisquare(counts, multiplicities / multiplicities.sum() * counts.sum()).pvalue > 1e-4
    )


def assert_calibrated(pvalues, *, ties=False):
    """Assert a type I error rate of alpha, or of at most alpha if `ties` makes p-values coarse."""
    for alpha in (0.05, 0.25, 0.5):
        rejection_count = int(np.sum(np.array(pvalues) <= alpha))
        assert (
            stats.binomtest(
                rejection_count, len(pvalues), alpha, "greater" if ties else "two-sided"
            ).pvalue
            > 1e-3
        )
